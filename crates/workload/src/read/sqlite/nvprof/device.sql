SELECT name.value
FROM CUPTI_ACTIVITY_KIND_DEVICE AS device
JOIN StringTable AS name ON name._id_ = device.name
ORDER BY device.id = ?1 DESC LIMIT 1
