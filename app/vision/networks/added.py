"""Networks that the operator adds: each NAME.onnx in a folder is an ArcFace-style pipeline called NAME."""

import hashlib
import logging
import threading
from pathlib import Path

import numpy as np

from app.errors import Unavailable
from app.vision.extraction import Pipeline
from app.vision.imaging.limits import release_freed_memory
from app.vision.networks.neural import SFACE_SIDE, ArcFace
from app.vision.networks.registry import BUILT_IN, Loader, yunet_enrolment_tests
from app.vision.networks.runtimes import published_network

log = logging.getLogger(__name__)

Stamp = tuple[int, int, int]


def stamp_of(path: Path) -> Stamp | None:
    """A value that changes whenever the file does. None if there is no file."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_ctime_ns


class AddedNetworks:
    """Loads a file on first use, and again when it changes, so a pipeline's `sha256` is that of the file on disk."""

    def __init__(self, folder: Path | None, loader: Loader) -> None:
        self._folder = folder
        self._loader = loader
        self._loaded: dict[str, tuple[Stamp, Pipeline | None]] = {}  # None for a file that is unusable
        self._loading = threading.Lock()

    def names(self) -> list[str]:
        return sorted(name for name in self._files() if name.lower() not in BUILT_IN)

    def refused_files(self) -> list[Path]:
        """The files that are not used, because they have a built-in pipeline's name."""
        return [path for name, path in self._files().items() if name.lower() in BUILT_IN]

    def get(self, name: str) -> Pipeline:
        """Raises `Unavailable` if the file is missing or unusable."""
        path = self._files().get(name) if name.lower() not in BUILT_IN else None
        if path is None or (stamp := stamp_of(path)) is None:
            detail = f"There is no pipeline {name!r}. Put {name}.onnx in the folder of added networks."
            raise Unavailable("network_missing", detail)
        if not self._is_current(name, stamp):
            with self._loading:
                if not self._is_current(name, stamp):
                    self._loaded[name] = stamp, self._load(name, path)
                    release_freed_memory()
        if (pipeline := self._loaded[name][1]) is None:
            raise Unavailable(
                "network_unusable",
                f"{path.name} is damaged, or is not an ArcFace-style network: it must take (batch, 3, 112, 112) floats "
                "and give one vector for each face. The service's log has the cause.",
            )
        return pipeline

    def _files(self) -> dict[str, Path]:
        paths = self._folder.glob("*.onnx") if self._folder else ()
        return {path.stem: path for path in paths if not path.name.startswith(".")}

    def _is_current(self, name: str, stamp: Stamp) -> bool:
        return name in self._loaded and self._loaded[name][0] == stamp

    def _load(self, name: str, path: Path) -> Pipeline | None:
        try:
            graph = path.read_bytes()
            embedder = ArcFace(published_network(graph))
            size = _vector_size(embedder)
        except Exception as error:  # onnxruntime's errors share no base class
            log.error("%s cannot be used: %s", path, error)
            return None
        tests, sha256 = yunet_enrolment_tests(self._loader), hashlib.sha256(graph).hexdigest()
        return Pipeline(name, self._loader.yunet, embedder, tests, size, sha256=sha256)


def _vector_size(embedder: ArcFace) -> int:
    """Found by a trial run. Raises `ValueError` if the vectors could not tell people apart."""
    images = np.random.default_rng(0).integers(256, size=(2, SFACE_SIDE, SFACE_SIDE, 3), dtype=np.uint8)
    with np.errstate(invalid="ignore"):
        one, other = map(embedder.embed, images)
    if not np.isfinite([one, other]).all() or np.array_equal(one, other):
        raise ValueError("its output is not a finite vector that depends on the image")
    return len(one)
