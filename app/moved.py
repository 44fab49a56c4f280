"""Keeps released import paths and names working. Each resolves to the same object as its path of today."""

import importlib
import sys
from collections.abc import Sequence
from importlib.abc import Loader
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType

# Released -> today. A key is a module, or "module:name".
MOVED = {
    "app.api.compat.lobby": "app.api.compat.form_buffer",
    "app.api.compat.lobby:Lobby": "app.api.compat.form_buffer:FormBuffer",
    "app.api.gate": "app.api.upload_queue",
    "app.api.gate:Gate": "app.api.upload_queue:UploadQueue",
    "app.api.guard:Door": "app.api.guard:Identifier",
    "app.api.routes.events:KEEP_ALIVE_SECONDS": "app.api.event_feed:KEEP_ALIVE_SECONDS",
    "app.api.routes.events:POLL_SECONDS": "app.api.event_feed:POLL_SECONDS",
    "app.commands.people:Person": "app.commands.people:Enrollee",
    "app.commands.roster:FAULTS_SHOWN": "app.services.roster.reading:FAULTS_SHOWN",
    "app.evaluation.candidate": "app.evaluation.configuration",
    "app.evaluation.candidate:Candidate": "app.evaluation.configuration:Configuration",
    "app.recognition.recogniser:Decision": "app.recognition.recogniser:DecisionRule",
    "app.services.access": "app.services.common.callers",
    "app.services.addresses": "app.services.common.addresses",
    "app.services.answers": "app.services.identify.answers",
    "app.services.audit": "app.services.activity.audit",
    "app.services.background": "app.services.common.background",
    "app.services.cache": "app.services.search.cache",
    "app.services.delivery": "app.services.activity.delivery",
    "app.services.delivery:TIMEOUT_SECONDS": "app.services.common.outgoing:TIMEOUT_SECONDS",
    "app.services.detection": "app.services.identify.detection",
    "app.services.enrolment": "app.services.people.enrolment",
    "app.services.enrolment_checks": "app.services.people.enrolment_checks",
    "app.services.erasure": "app.services.people.erasure",
    "app.services.events": "app.services.activity.events",
    "app.services.events:GAP_PATIENCE": "app.retired:GAP_PATIENCE",
    "app.services.fields": "app.services.common.fields",
    "app.services.folder_evaluation": "app.services.models.folder_evaluation",
    "app.services.galleries": "app.services.gallery.galleries",
    "app.services.gallery_photos": "app.services.people.gallery_photos",
    "app.services.gallery_state": "app.services.state.gallery",
    "app.services.identification": "app.services.identify.identification",
    "app.services.identification:Attempt": "app.retired:Attempt",
    "app.services.index": "app.services.search.index",
    "app.services.job_runner": "app.services.work.runner",
    "app.services.jobs": "app.services.work.jobs",
    "app.services.keys": "app.services.auth.keys",
    "app.services.leases": "app.services.work.leases",
    "app.services.loaded_model": "app.services.search.loaded_model",
    "app.services.matching": "app.services.identify.matching",
    "app.services.matching:Person": "app.services.identify.matching:Standing",
    "app.services.merging": "app.services.people.merging",
    "app.services.metrics": "app.services.common.metrics",
    "app.services.paging": "app.services.common.paging",
    "app.services.photos": "app.services.people.photos",
    "app.services.rate_limits": "app.services.auth.rate_limits",
    "app.services.reextraction": "app.services.gallery.reextraction",
    "app.services.registry": "app.services.models.registry",
    "app.services.restrictions": "app.services.state.restrictions",
    "app.services.score_spread": "app.services.gallery.score_spread",
    "app.services.shortlist": "app.services.search.shortlist",
    "app.services.subject_state": "app.services.state.subject",
    "app.services.subjects": "app.services.people.subjects",
    "app.services.templates": "app.services.state.templates",
    "app.services.training": "app.services.models.training",
    "app.services.training_data": "app.services.models.training_data",
    "app.services.webhooks": "app.services.activity.webhooks",
    "app.vision.avif": "app.vision.imaging.avif",
    "app.vision.classic": "app.vision.networks.classic",
    "app.vision.decode": "app.vision.imaging.decode",
    "app.vision.extraction:CLEAR_LEAD": "app.vision.search:CLEAR_LEAD",
    "app.vision.fitted": "app.vision.networks.fitted",
    "app.vision.geometry": "app.vision.imaging.geometry",
    "app.vision.graphs": "app.vision.networks.graphs",
    "app.vision.limits": "app.vision.imaging.limits",
    "app.vision.memory": "app.vision.imaging.memory",
    "app.vision.neural": "app.vision.networks.neural",
    "app.vision.photo": "app.vision.imaging.picture",
    "app.vision.photo:Photo": "app.vision.imaging.picture:Picture",
    "app.vision.pipelines": "app.vision.networks.pipelines",
    "app.vision.pool": "app.vision.networks.pool",
    "app.vision.population": "app.vision.networks.population",
    "app.vision.portrait": "app.vision.imaging.portrait",
    "app.vision.quantised": "app.vision.networks.quantised",
    "app.vision.runtimes": "app.vision.networks.runtimes",
    "app.vision.weights": "app.vision.networks.weights",
}


def _renamed_by_module() -> dict[str, dict[str, str]]:
    """For each module of today: the released names that it must still offer, and where each one is now."""
    renamed: dict[str, dict[str, str]] = {}
    for old, new in MOVED.items():
        module, _, name = old.partition(":")
        if name:
            renamed.setdefault(MOVED.get(module, module), {})[name] = new
    return renamed


_RENAMED = _renamed_by_module()


class _Alias(Loader):
    """Answers an import of a released path with the module of today."""

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = importlib.import_module(MOVED[module.__name__])


class _WithReleasedNames(SourceFileLoader):
    """Loads a module, and lets it look up its released names on first use."""

    def exec_module(self, module: ModuleType) -> None:
        def released(name: str) -> object:
            if name not in _RENAMED[self.name]:
                raise AttributeError(f"module {self.name!r} has no attribute {name!r}")
            home, _, new_name = _RENAMED[self.name][name].partition(":")
            return vars(importlib.import_module(home))[new_name]

        vars(module)["__getattr__"] = released
        super().exec_module(module)


class _Finder:
    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name not in MOVED and name not in _RENAMED:
            return None
        spec = PathFinder.find_spec(name, path)
        if spec is None:
            return ModuleSpec(name, _Alias()) if name in MOVED else None
        if name in _RENAMED and spec.origin:
            spec.loader = _WithReleasedNames(name, spec.origin)
        return spec


def install() -> None:
    sys.meta_path.insert(0, _Finder())
