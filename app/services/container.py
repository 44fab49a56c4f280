"""Builds the use cases of a server from its settings, and runs its background threads."""

import logging
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any, TypeVar, cast

from app.services.activity.delivery import Dispatcher
from app.services.activity.events import Events
from app.services.activity.webhooks import Webhooks
from app.services.auth.keys import Keys
from app.services.auth.rate_limits import RateLimits
from app.services.auth.replies import Replies
from app.services.common.background import Loop, stop_loops
from app.services.common.disk import Disk
from app.services.common.workers import ONLY_WORKER, Worker
from app.services.gallery.examinations import Examinations
from app.services.gallery.figures import LivenessLog, ScoreSpread
from app.services.gallery.galleries import CLASSIC_NOTICE, Galleries
from app.services.housekeeping import Housekeeping
from app.services.identify.identification import Identification
from app.services.models.registry import Registry
from app.services.people.enrolment import Enrolment
from app.services.people.erasure import Erasure
from app.services.people.learning import Learning
from app.services.people.photos import Photos
from app.services.people.subjects import Subjects
from app.services.search.cache import Cache
from app.services.state import standby
from app.services.state.gallery import ensure_default_gallery
from app.services.state.hooks import Hooks
from app.services.state.metrics import Metrics, StateMetrics
from app.services.state.networks import pipelines_for
from app.services.work.jobs import Jobs
from app.services.work.leases import JobRunner
from app.settings import Settings
from app.storage.migrate import setup_transaction
from app.storage.opening import open_database

HOUSEKEEPING_SECONDS = 2.0
CLASSIC_ONLY = f"New galleries are classic, and neural ones cannot answer. {CLASSIC_NOTICE}"

T = TypeVar("T")

log = logging.getLogger(__name__)


class Services:
    def __init__(self, settings: Settings, worker: Worker = ONLY_WORKER, hooks: Sequence[Hooks] = ()) -> None:
        self.settings, self.worker, self.hooks = settings, worker, hooks
        self._parts: dict[object, Any] = {}
        self._building = threading.RLock()
        self.stopping = threading.Event()
        self.database = database = open_database(settings, worker.count)
        self.disk = Disk(database, worker)
        self.pipelines = pipelines = pipelines_for(settings)
        self.cache = cache = Cache(database, pipelines)
        self.metrics = Metrics(worker)
        self.metrics.registry.register(StateMetrics(database, self.disk))
        self.rate_limits = RateLimits(worker)
        # Every enrolment's photos queue here one by one, so that a long one delays neither doors nor a short one.
        self.extractors = ThreadPoolExecutor(max(worker.share_of(settings.concurrency) // 2, 1), "Enrolment")

        self.enrolment = Enrolment(database, cache, pipelines, lambda work: self.extractors.submit(work).result())
        self.erasure = Erasure(database, cache, hooks)
        self.events = Events(database)
        self.examinations = Examinations(database)
        self.galleries = Galleries(database, cache, pipelines)
        self.learning = Learning(database, cache)
        self.identification = Identification(database, cache, pipelines, self.metrics, self.learning.consider)
        self.jobs = Jobs(database)
        self.keys = Keys(database, settings, hooks, pipelines)
        self.liveness_log = LivenessLog(database)
        self.photos = Photos(database, hooks)
        self.registry = Registry(database)
        self.replies = Replies(database)
        self.score_spread = ScoreSpread(database, cache)
        self.subjects = Subjects(database)
        self.webhooks = Webhooks(database, hooks)
        self.housekeeping = Housekeeping(database, settings, self.erasure, self.galleries, hooks)

        with setup_transaction(database) as connection:
            ensure_default_gallery(connection)
            self.keys.ensure_admin(connection)

    def part(self, build: Callable[["Services"], T]) -> T:
        """An add-on's use cases. They are built once."""
        with self._building:
            if build not in self._parts:
                self._parts[build] = build(self)
            return cast(T, self._parts[build])

    def warm_up(self) -> None:
        """Load the networks and every gallery, so that the first request is not slow."""
        self.pipelines.prepare()
        if problem := self.pipelines.neural_problem:
            log.warning("%s %s", CLASSIC_ONLY, problem)
        with self.database.read() as connection:
            if standby.on_standby(connection):
                log.warning(standby.NOTICE)
        self.cache.refresh()

    @contextmanager
    def running(self, others: Sequence[AbstractContextManager[object]] = ()) -> Iterator[None]:
        """Run the background threads, and add-ons' work, which ends after `stopping` is set. Every replica does so."""
        loops = [Loop("Refresh", self.cache.refresh, 2.0, self.stopping)]
        if self.worker.is_first:
            dispatcher = Dispatcher(self.database, self.stopping, self.metrics.webhook_failures.inc)
            loops += [
                Loop("Webhook dispatch", dispatcher.dispatch, 0.1, self.stopping),
                Loop("Housekeeping", self.housekeeping.run, HOUSEKEEPING_SECONDS, self.stopping),
                Loop("Disk check", self.disk.check, 1.0, self.stopping),
            ]
        if self.worker.is_first and self.settings.run_jobs:
            loops.append(JobRunner(self.database, self.settings, self.stopping).loop())
        for loop in loops:
            loop.start()
        with ExitStack() as stack:
            stack.callback(self.database.close)
            try:
                for work in others:
                    stack.enter_context(work)
                yield
            finally:
                self.stopping.set()
                self.pipelines.close()
                stop_loops(loops, 10)
