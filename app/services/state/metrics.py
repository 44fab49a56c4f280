"""Prometheus metrics: those that are counted, and those that are read when Prometheus asks.

What is counted for a gallery has the label `gallery`, which decides who sees it and is never shown.
"""

import os
import struct
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache, partial
from importlib.metadata import version
from typing import get_args

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, Metric, ProcessCollector, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector
from sqlalchemy import func, select

from app.errors import Unavailable
from app.services.common.disk import Disk
from app.services.common.fields import Decision
from app.services.common.workers import Worker
from app.services.state.standby import on_standby
from app.storage.database import Database
from app.storage.tables import deliveries, events
from app.vision.liveness import Liveness, LivenessResult

_SECONDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)
# What a key that is bound to a gallery may see besides. These say nothing of any gallery.
_OF_THE_MACHINE = ("facegate_build", "facegate_database", "facegate_disk", "facegate_last_backup", "facegate_standby")
_PID = struct.Struct("q")


class Metrics:
    """With several workers, each writes its values to the shared folder, and `registry` adds them up."""

    def __init__(self, worker: Worker) -> None:
        self.registry = CollectorRegistry()
        self.home = registry = None if worker.folder else self.registry  # where a new counter registers
        if worker.folder:
            MultiProcessCollector(self.registry, str(worker.folder))  # type: ignore[no-untyped-call]
            self.registry.register(_Processes(worker))
        else:
            ProcessCollector(registry=registry)
        self.queue_depth = Gauge(
            "facegate_queue_depth", "Doors' photos waiting for a turn.", registry=registry, multiprocess_mode="livesum"
        )
        self._stages = Histogram(
            "facegate_stage_seconds", "Time in each stage of a probe.", ["stage"], buckets=_SECONDS, registry=registry
        )
        self._requests = Histogram(
            "facegate_request_seconds", "Time to answer.", ["route", "status"], buckets=_SECONDS, registry=registry
        )
        self._decisions = Counter("facegate_decisions", "Faces decided on.", ["decision", "gallery"], registry=registry)
        for decision in get_args(Decision):
            self._decisions.labels(decision, "")  # so that a rate exists before the first one
        self._liveness = Counter(
            "facegate_liveness", "Faces checked for liveness.", ["result", "gallery"], registry=registry
        )
        for result in get_args(LivenessResult):
            self._liveness.labels(result, "")
        self.webhook_failures = Counter("facegate_webhook_failures", "Attempts without a 2xx.", registry=registry)
        Counter("facegate_worker_restarts", "Workers that were replaced.", registry=registry).inc(worker.is_replacement)

    def exposition(self, gallery: str | None) -> bytes:
        """The text that Prometheus reads, for all galleries together or for one."""
        return generate_latest(_View(self.registry, gallery))

    def observe_stages(self, seconds: Mapping[str, float]) -> None:
        for stage, spent in seconds.items():
            self._stages.labels(stage).observe(spent)

    def observe_request(self, route: str, status: int, seconds: float) -> None:
        self._requests.labels(route, status).observe(seconds)

    def count_decisions(self, decisions: Iterable[Decision], gallery: str) -> None:
        for decision in decisions:
            self._decisions.labels(decision, gallery).inc()

    def count_liveness(self, checks: Iterable[Liveness | None], gallery: str) -> None:
        for check in filter(None, checks):
            self._liveness.labels(check.result, gallery).inc()


def labelled(name: str, meaning: str, label: str, values: Mapping[str, int]) -> GaugeMetricFamily:
    family = GaugeMetricFamily(name, meaning, labels=[label])
    for text, value in values.items():
        family.add_metric([text], value)
    return family


@dataclass(frozen=True)
class _View(Collector):
    registry: CollectorRegistry
    gallery: str | None

    def collect(self) -> Iterable[Metric]:
        for family in self.registry.collect():
            if any("gallery" in sample.labels for sample in family.samples):
                yield self._added_up(family)
            elif self.gallery is None or family.name.startswith(_OF_THE_MACHINE):
                yield family

    def _added_up(self, family: Metric) -> Metric:
        totals: dict[tuple[str, tuple[tuple[str, str], ...]], float] = defaultdict(float)
        for name, labels, value, *_ in family.samples:
            is_seen = self.gallery in (None, labels["gallery"])
            if not name.endswith("_created") and (is_seen or not labels["gallery"]):
                totals[name, tuple(pair for pair in labels.items() if pair[0] != "gallery")] += value * is_seen
        summed = Metric(family.name, family.documentation, family.type)
        for (name, pairs), total in totals.items():
            summed.add_sample(name, dict(pairs), total)
        return summed


class _Processes(Collector):
    """The usual `process_*` metrics of every worker, labelled with its number."""

    def __init__(self, worker: Worker) -> None:
        self._pids = worker.shared_memory("pids", worker.count * _PID.size).bytes
        _PID.pack_into(self._pids, worker.number * _PID.size, os.getpid())

    def collect(self) -> Iterable[Metric]:
        families: dict[str, Metric] = {}
        for number, (pid,) in enumerate(_PID.iter_unpack(self._pids[:])):
            for family in ProcessCollector(pid=partial(int, pid), registry=None).collect():
                merged = families.setdefault(family.name, Metric(family.name, family.documentation, family.type))
                merged.samples += [sample._replace(labels={"worker": str(number)}) for sample in family.samples]
        return families.values()


_BACKLOG = select(func.count()).where(deliveries.c.status == "pending", deliveries.c.outcome.is_not(None))
# A backup belongs to no gallery, and saying so lets an index skip every recognition.
_BACKUPS = select(events.c.time).where(events.c.gallery.is_(None), events.c.type == "backup.taken")


@dataclass(frozen=True)
class StateMetrics(Collector):
    database: Database
    disk: Disk

    def collect(self) -> Iterator[GaugeMetricFamily]:
        yield labelled("facegate_build_info", "The release that is running.", "version", {_version(): 1})
        yield GaugeMetricFamily("facegate_disk_full", "1 while the database's disk has no room.", self.disk.is_full)
        if space := self.disk.space():
            yield GaugeMetricFamily("facegate_disk_free_bytes", "Free on the SQLite file's disk.", space[0])
            yield GaugeMetricFamily("facegate_disk_size_bytes", "The size of the SQLite file's disk.", space[1])
        try:
            stored = self._from_database()
        except Unavailable:
            stored = []
        yield GaugeMetricFamily("facegate_database_up", "1 if the database gave its metrics.", bool(stored))
        yield from stored

    def _from_database(self) -> list[GaugeMetricFamily]:
        with self.database.read() as connection:
            standby = on_standby(connection)
            backlog = connection.scalar(_BACKLOG)
            backed_up = max((each.timestamp() for each in connection.scalars(_BACKUPS)), default=0)
        return [
            GaugeMetricFamily("facegate_standby", "1 until a restored site is resumed.", standby),
            GaugeMetricFamily("facegate_webhook_backlog", "Messages that have failed and will be sent again.", backlog),
            GaugeMetricFamily("facegate_last_backup_timestamp_seconds", "Unix time, or 0 for never.", backed_up),
        ]


@cache
def _version() -> str:
    return version("facegate")
