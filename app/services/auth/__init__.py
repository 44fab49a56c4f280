"""API keys, and what is kept for each: its rate limits and its remembered answers."""
