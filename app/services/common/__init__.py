"""What every feature uses: callers and roles, input fields, paging, outgoing connections, threads and workers."""
