-- Where kernels ran one at a time, with `--concurrent-kernels off`.
SELECT k.start, k.end, 0, k.correlationId, k.deviceId, k.streamId, name.value, NULL,
       k.gridX, k.gridY, k.gridZ, k.blockX, k.blockY, k.blockZ
FROM CUPTI_ACTIVITY_KIND_KERNEL AS k
LEFT JOIN StringTable AS name ON name._id_ = k.name
