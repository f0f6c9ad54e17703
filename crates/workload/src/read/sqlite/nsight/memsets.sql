SELECT start, end, (globalPid >> 24) & 0xffffff, correlationId, deviceId, streamId, 'Memset', bytes
FROM CUPTI_ACTIVITY_KIND_MEMSET
