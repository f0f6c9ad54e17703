-- For exports that have no registered strings.
SELECT start, end, (globalTid >> 24) & 0xffffff, globalTid & 0xffffff, text
FROM NVTX_EVENTS
WHERE end IS NOT NULL AND globalTid IS NOT NULL
