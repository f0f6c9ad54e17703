-- A range is two rows with one id: flag 2 opens it and flag 4 closes it. Its object is a process and a thread.
SELECT opened.timestamp, closed.timestamp, 0, opened.objectId, name.value
FROM CUPTI_ACTIVITY_KIND_MARKER AS opened
JOIN CUPTI_ACTIVITY_KIND_MARKER AS closed ON closed.id = opened.id AND closed.flags & 4
LEFT JOIN StringTable AS name ON name._id_ = opened.name
WHERE opened.flags & 2
