"""Work that only one process may do: queued `jobs` and their `leases`, and standing `duties`."""
