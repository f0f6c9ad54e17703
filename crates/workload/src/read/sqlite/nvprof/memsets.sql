SELECT start, end, 0, correlationId, deviceId, streamId, 'Memset', bytes FROM CUPTI_ACTIVITY_KIND_MEMSET
