SELECT start, 0, threadId & 0xffffffff, correlationId FROM CUPTI_ACTIVITY_KIND_RUNTIME
