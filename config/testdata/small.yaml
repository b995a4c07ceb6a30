limits:
  requests_per_minute: 500
timeouts:
  first_output: 30s
