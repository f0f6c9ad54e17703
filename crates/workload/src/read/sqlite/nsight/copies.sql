SELECT start, end, (globalPid >> 24) & 0xffffff, correlationId, deviceId, streamId, copyKind, bytes
FROM CUPTI_ACTIVITY_KIND_MEMCPY
