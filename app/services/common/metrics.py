"""Prometheus metrics. No label holds text from a caller."""

from collections.abc import Iterable, Mapping
from typing import get_args

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from app.services.common.decisions import Decision, Reason
from app.vision.liveness import Liveness, LivenessResult

_SECONDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.queue_depth = Gauge("facegate_queue_depth", "Photo requests waiting for a turn.", registry=registry)
        self._stages = Histogram(
            "facegate_stage_seconds", "Time in each stage of a probe.", ["stage"], buckets=_SECONDS, registry=registry
        )
        self._requests = Histogram(
            "facegate_request_seconds", "Time to answer.", ["route", "status"], buckets=_SECONDS, registry=registry
        )
        self._decisions = Counter("facegate_decisions", "Faces decided on.", ["decision"], registry=registry)
        for decision in get_args(Decision):
            self._decisions.labels(decision)  # so that a rate exists before the first one
        self._liveness = Counter("facegate_liveness", "Faces checked for liveness.", ["result"], registry=registry)
        for result in get_args(LivenessResult):
            self._liveness.labels(result)
        self._approaches = Counter("facegate_approaches", "Approaches to doors.", ["outcome"], registry=registry)
        for outcome in ("granted", *get_args(Reason)):
            self._approaches.labels(outcome)
        self.relay_failures = Counter("facegate_relay_failures", "Relays that failed to fire.", registry=registry)

    def observe_stages(self, seconds: Mapping[str, float]) -> None:
        for stage, spent in seconds.items():
            self._stages.labels(stage).observe(spent)

    def observe_request(self, route: str, status: int, seconds: float) -> None:
        self._requests.labels(route, status).observe(seconds)

    def count_decisions(self, decisions: Iterable[Decision]) -> None:
        for decision in decisions:
            self._decisions.labels(decision).inc()

    def count_liveness(self, checks: Iterable[Liveness | None]) -> None:
        for check in filter(None, checks):
            self._liveness.labels(check.result).inc()

    def count_approach(self, reason: Reason | None) -> None:
        self._approaches.labels(reason or "granted").inc()
