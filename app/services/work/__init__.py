"""Long work: the queue of jobs, the leases on them, and the runner that starts a process for each."""
