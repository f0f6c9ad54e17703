-- A registered string is in StringIds, and its event's own text is NULL. An event without an end is a mark.
SELECT e.start, e.end, (e.globalTid >> 24) & 0xffffff, e.globalTid & 0xffffff, coalesce(e.text, registered.value)
FROM NVTX_EVENTS AS e
LEFT JOIN StringIds AS registered ON registered.id = e.textId
WHERE e.end IS NOT NULL AND e.globalTid IS NOT NULL
