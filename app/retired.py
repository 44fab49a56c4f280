"""Released names that the service no longer uses. `app.moved` keeps them importable from their old places."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta

from sqlalchemy import Connection

from app.services.common.callers import Caller
from app.services.identify.identification import record_verdict
from app.services.identify.matching import Reading, Verdict
from app.services.identify.search import Search
from app.services.search.cache import View
from app.services.search.loaded_model import LoadedModel
from app.vision.face import Face

GAP_PATIENCE = timedelta(seconds=2)


@dataclass(frozen=True)
class Attempt:
    """Use `Search` and `record_verdict` instead."""

    caller: Caller
    view: View
    threshold: float
    read: Callable[[Face], Reading]
    model: LoadedModel | None = None
    claimed: int | None = None

    def record(self, connection: Connection, verdict: Verdict, *, dry_run: bool) -> None:
        record_verdict(connection, self.caller, Search(self.view, self.model, self.claimed), verdict, dry_run=dry_run)
