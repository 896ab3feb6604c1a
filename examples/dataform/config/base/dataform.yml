tags: [stage, raw]
max_bytes: 50 GiB
run_timeout: 1h
