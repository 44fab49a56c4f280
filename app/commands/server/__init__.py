"""What `facegate serve` runs: an HTTP server, or several of them under a supervisor."""
