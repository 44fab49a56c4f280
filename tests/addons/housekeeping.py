from contextlib import closing

from app.clock import now
from app.services.container import Services
from app.settings import Settings


def erase_what_is_due(server):
    """What the server's housekeeping would do within a few seconds."""
    services = Services(Settings(**server.settings))
    with closing(services.database):
        services.erasure.purge(now())
