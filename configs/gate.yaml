# A PR gate: CPU targets execute, and CUDA targets execute or compile. With --baseline, only what
# the PR changed blocks it.
retries: 1
