SELECT start, end, 0, correlationId, deviceId, streamId, copyKind, bytes FROM CUPTI_ACTIVITY_KIND_MEMCPY
