target: dev
