timeouts:
  first_output: 30
