"""Every pipeline and the liveness checker, by name, and the download of the weights that they need."""

import logging
import threading
from importlib.util import find_spec
from itertools import count
from pathlib import Path
from typing import Literal

from app.clock import back_off
from app.errors import Unavailable
from app.vision.extraction import Pipeline
from app.vision.face import LiveTest, PipelineName
from app.vision.imaging.limits import release_freed_memory, stop_heap_hoarding
from app.vision.liveness import LivenessChecker
from app.vision.networks import minifasnet, weights
from app.vision.networks.added import AddedNetworks, Stamp, stamp_of
from app.vision.networks.registry import BUILT_IN, Loader

log = logging.getLogger(__name__)

DOWNLOAD_WAIT_SECONDS = 7.0
FIRST_RETRY_SECONDS = 2.0
LONGEST_RETRY_SECONDS = 300.0
HOW_TO_UPGRADE = (
    "To get the neural pipeline, run `facegate weights` on a machine with internet access, "
    "point FACEGATE_WEIGHTS_DIR at a copy of its folder, and restart."
)
HOW_TO_GET_LIVENESS = (
    "To get it, run `facegate weights` on a machine with internet access, and copy the file to the weights folder."
)


class Pipelines:
    """Hands out pipelines. Call `prepare` first. Safe to call from several threads.

    With a `weights_dir`, weights are only read from it. Without one, they are downloaded once to `download_dir`.
    Each NAME.onnx in `networks_dir` is a further pipeline.
    """

    def __init__(
        self,
        weights_dir: Path | None,
        download_dir: Path,
        runtime: Literal["auto", "onnxruntime"] = "auto",
        networks_dir: Path | None = None,
    ) -> None:
        self._folder = weights_dir or download_dir
        self._may_download = weights_dir is None
        self._loader = Loader(self._folder, try_openvino=runtime == "auto" and find_spec("openvino") is not None)
        self._added = AddedNetworks(networks_dir, self._loader)
        self._built: dict[PipelineName, Pipeline] = {}
        self._has_weights = False
        self._problem = "The weights have not been loaded yet."

        self._checker: LivenessChecker | None = None
        self._liveness_file: tuple[Stamp | None, bool] = (None, False)  # as last seen, and whether it was genuine
        self._loading_liveness = threading.Lock()

        self._downloader: threading.Thread | None = None
        self._download_error = ""
        self._tried_once, self._closed = threading.Event(), threading.Event()

    def prepare(self, download: bool = True) -> None:
        """Load the neural pipeline, and start a download of any weights that are lacking.

        Raises `Unavailable` if `weights_dir` does not exist. It waits a few seconds for the neural pipeline's
        weights. The download then goes on in the background, and is retried until it succeeds or `close` is called.
        """
        if self._has_weights:
            return
        if not self._may_download and not self._folder.is_dir():
            advice = "Correct it, or unset it to download the weights. An empty folder means the classic pipeline only."
            raise Unavailable(
                "no_weights_folder", f"FACEGATE_WEIGHTS_DIR is {self._folder}, which is no folder. {advice}"
            )
        stop_heap_hoarding()
        for path in self._added.refused_files():
            log.warning("%s is not used: a built-in pipeline has that name. Rename the file.", path)
        if lacking := weights.lacking(self._folder):
            self._problem = f"{self._folder} has no intact {' or '.join(each.filename for each in lacking)}."
        else:
            self._load()
        if download and self._may_download and (lacking or not self._has_liveness()):
            self._problem = self._download_error or "The weights are still being downloaded."
            if self._downloader is None:
                self._downloader = threading.Thread(target=self._download_until_done, name="weights", daemon=True)
                self._downloader.start()
            self._tried_once.wait(DOWNLOAD_WAIT_SECONDS if lacking else 0)

    def close(self) -> None:
        """Stop retrying downloads."""
        self._closed.set()

    def names(self) -> list[PipelineName]:
        """The built-in pipelines, then the added ones. `get` tells whether one can be used."""
        return [*BUILT_IN, *self._added.names()]

    def get(self, name: PipelineName) -> Pipeline:
        """The pipeline of this name, and never another. Raises `Unavailable` if there is none, or it lacks a file."""
        if name in self._built:
            return self._built[name]
        entry = BUILT_IN.get(name)
        needs_weights = entry.needs_weights if entry else name in self._added.names()
        if needs_weights and not self._has_weights:
            raise Unavailable("weights_missing", f"The {name} pipeline is unavailable. {self.neural_problem}")
        if entry is None:
            return self._added.get(name)
        return self._built.setdefault(name, entry.build(self._loader))

    def liveness(self) -> LivenessChecker:
        """The liveness checker, loaded on first use. Raises `Unavailable` if its weights are missing."""
        with self._loading_liveness:
            if self._checker is None:
                if problem := self.liveness_problem:
                    raise Unavailable("weights_missing", f"Liveness cannot be checked. {problem}")
                if not minifasnet.gives_makers_logits(self._loader.liveness):
                    raise Unavailable("weights_corrupt", "The liveness network gives wrong results on this machine.")
                self._checker = LivenessChecker(self._loader.liveness)
            return self._checker

    def live_test(self) -> LiveTest | None:
        """For `Pipeline.enrol`. None without the liveness weights."""
        if self.liveness_problem:
            return None
        checker = self.liveness()
        return lambda picture, face: checker.check(picture, face).result == "live"

    @property
    def preferred(self) -> PipelineName:
        """The best built-in pipeline that can be used now."""
        return next(name for name, entry in BUILT_IN.items() if self._has_weights or not entry.needs_weights)

    @property
    def runtime(self) -> str:
        """What the neural pipeline runs on, or "none"."""
        return self._loader.runtime

    @property
    def neural_problem(self) -> str | None:
        """Why the neural pipeline is unavailable, and what to do. None if it is available."""
        return None if self._has_weights else f"{self._problem} {HOW_TO_UPGRADE}"

    @property
    def liveness_problem(self) -> str | None:
        """Why liveness cannot be checked, and what to do. None if it can."""
        if self._checker or self._has_liveness():
            return None
        problem = f"The weights folder has no intact {weights.LIVENESS.filename}."
        return " ".join(filter(None, (problem, self._download_error, HOW_TO_GET_LIVENESS)))

    @property
    def awaiting_weights(self) -> bool:
        """Whether the neural pipeline's weights are lacking, and a download is running or will be retried."""
        downloading = self._downloader is not None and self._downloader.is_alive() and not self._closed.is_set()
        return downloading and not self._has_weights

    def _load(self) -> None:
        self._built |= {name: entry.build(self._loader) for name, entry in BUILT_IN.items() if entry.needs_weights}
        self._has_weights = True
        release_freed_memory()

    def _has_liveness(self) -> bool:
        stamp = stamp_of(self._folder / weights.LIVENESS.filename)
        if stamp != self._liveness_file[0]:
            self._liveness_file = stamp, weights.has_liveness(self._folder)
        return self._liveness_file[1]

    def _download_until_done(self) -> None:
        for failures in count(1):
            pause = back_off(failures, FIRST_RETRY_SECONDS, LONGEST_RETRY_SECONDS)
            if self._try_download() or self._closed.wait(pause):
                return

    def _try_download(self) -> bool:
        """Whether every file is now there. The neural pipeline is loaded before liveness is tried."""
        try:
            if not self._has_weights:
                weights.download_recognition(self._folder)
                self._load()
            weights.download_liveness(self._folder)
        except Unavailable as error:
            if error.detail != self._download_error:
                log.warning("%s It will be tried again.", error.detail)
            self._problem = self._download_error = error.detail
            return False
        else:
            self._download_error = ""
            return True
        finally:
            self._tried_once.set()
