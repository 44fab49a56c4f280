"""What every feature uses: callers and roles, input fields, paging, outgoing addresses, threads and metrics."""
