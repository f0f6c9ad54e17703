SELECT start, (globalTid >> 24) & 0xffffff, globalTid & 0xffffff, correlationId
FROM CUPTI_ACTIVITY_KIND_RUNTIME
WHERE correlationId IS NOT NULL AND globalTid IS NOT NULL
