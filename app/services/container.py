"""Every long-lived object, built once from the settings."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

from sqlalchemy import select

from app.services.background import repeat
from app.services.cache import Cache
from app.services.delivery import Dispatcher
from app.services.enrolment import Enrolment
from app.services.erasure import Erasure
from app.services.events import Events
from app.services.galleries import CLASSIC_NOTICE, Galleries
from app.services.gallery_state import ensure_default_gallery
from app.services.identification import Identification
from app.services.job_runner import JobRunner
from app.services.jobs import Jobs
from app.services.keys import Keys
from app.services.metrics import Metrics
from app.services.photos import Photos
from app.services.rate_limits import RateLimits
from app.services.registry import Registry
from app.services.score_spread import ScoreSpread
from app.services.subjects import Subjects
from app.services.webhooks import Webhooks
from app.settings import Settings
from app.storage import scratch, scrubbing
from app.storage.migrate import setup_transaction
from app.storage.opening import open_database
from app.storage.tables import now
from app.vision.pipelines import HOW_TO_UPGRADE, Pipelines

log = logging.getLogger(__name__)

_CLASSIC_ONLY = f"New galleries are classic, and neural ones cannot answer. {CLASSIC_NOTICE}"


class Services:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.stopping = threading.Event()
        self.database = database = open_database(settings)
        self.pipelines = pipelines = Pipelines(settings.weights_dir, settings.download_dir, settings.runtime)
        self.cache = cache = Cache(database, pipelines)
        self.metrics = Metrics()
        self.rate_limits = RateLimits()

        self.enrolment = Enrolment(database, cache, pipelines)
        self.erasure = Erasure(database, cache)
        self.events = Events(database)
        self.galleries = Galleries(database, cache, pipelines)
        self.identification = Identification(database, cache, pipelines, self.metrics)
        self.jobs = Jobs(database)
        self.keys = Keys(database, settings)
        self.photos = Photos(database)
        self.registry = Registry(database)
        self.score_spread = ScoreSpread(database, cache)
        self.subjects = Subjects(database)
        self.webhooks = Webhooks(database)

        with setup_transaction(database) as connection:
            ensure_default_gallery(connection)
            self.keys.ensure_admin(connection)

    def warm_up(self) -> None:
        """So that the first person at the door waits no longer than the rest."""
        self.pipelines.prepare()
        if self.notice:
            log.warning(self.notice)
        self.cache.refresh()

    @property
    def notice(self) -> str | None:
        problem = self.pipelines.neural_problem
        return problem and f"{_CLASSIC_ONLY} {problem}"

    @property
    def public_notice(self) -> str | None:
        """`notice` without its cause, which may name a folder."""
        return self.notice and f"{_CLASSIC_ONLY} The log says why. {HOW_TO_UPGRADE}"

    def check_database(self) -> None:
        with self.database.read() as connection:
            connection.execute(select(1))

    @contextmanager
    def running(self) -> Iterator[None]:
        """The chores of a serving process. Any number of replicas may do them at once."""
        threads = [
            repeat("Webhook dispatch", Dispatcher(self.database, self.stopping).dispatch, 0.1, self.stopping),
            repeat("Cache refresh", self.cache.refresh, 2.0, self.stopping),
            repeat("Housekeeping", self._keep_house, 2.0, self.stopping),
        ]
        if self.settings.run_jobs:
            threads.append(JobRunner(self.database, self.settings, self.stopping).start())
        try:
            yield
        finally:
            self.stopping.set()
            for thread in threads:
                thread.join(timeout=5)
            self.database.close()

    def _keep_house(self) -> None:
        self.erasure.purge()
        scratch.sweep(self.database, self.settings.data_dir)
        if days := self.settings.event_retention_days:
            self.events.forget_before(now() - timedelta(days=days))
        scrubbing.scrub(self.database, even_if_large=now().astimezone().hour == self.settings.compact_hour)
