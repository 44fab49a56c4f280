"""What `facegate serve` runs: an HTTP server, or several of them under a supervisor."""

from app.settings import Settings

tls_context = Settings.tls_context
