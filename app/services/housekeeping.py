"""The clean-up that every server repeats every few seconds."""

from dataclasses import dataclass
from datetime import timedelta

from app.services.activity.events import Events
from app.services.doors.pictures import Pictures
from app.services.gallery.galleries import Galleries
from app.services.people.erasure import Erasure
from app.settings import Settings
from app.storage import scratch, scrubbing
from app.storage.database import Database
from app.storage.tables import now


@dataclass(frozen=True)
class Housekeeping:
    database: Database
    settings: Settings
    erasure: Erasure
    events: Events
    galleries: Galleries
    pictures: Pictures

    def run(self) -> None:
        self.erasure.purge()
        self.galleries.upgrade_waiting()
        self.pictures.delete_expired()
        scratch.sweep(self.database, self.settings.data_dir)
        if days := self.settings.event_retention_days:
            self.events.forget_before(now() - timedelta(days=days))
        scrubbing.scrub(self.database, even_if_large=now().astimezone().hour == self.settings.compact_hour)
