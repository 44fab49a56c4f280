"""The network files: downloading them, and checking that they are the right ones."""

import hashlib
import logging
import os
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

from app.errors import Invalid, Unavailable
from app.vision.networks import minifasnet

log = logging.getLogger(__name__)

HUB = "https://huggingface.co"


@dataclass(frozen=True)
class Weights:
    """A file in a Hugging Face repository."""

    repository: str
    filename: str
    sha256: str
    revision: str = "main"

    def is_in(self, folder: Path) -> bool:
        """Whether `folder` holds this file with the right SHA-256."""
        try:
            with (folder / self.filename).open("rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest() == self.sha256
        except OSError:
            return False


YUNET = Weights(
    "opencv/face_detection_yunet",
    "face_detection_yunet_2023mar_int8bq.onnx",
    "49f000ec501fef24739071fc7e68267d32209045b6822c0c72dce1da25726f10",
)
SFACE = Weights(
    "opencv/face_recognition_sface",
    "face_recognition_sface_2021dec_int8bq.onnx",
    "fb143eea07838aa532d1c95df5f69899974ea0140e1fba05e94204be13ed74ee",
)
WEIGHTS = (YUNET, SFACE)  # what the neural pipeline needs

LIVENESS = Weights(
    "garciafido/minifasnet-v2-anti-spoofing-onnx",
    "minifasnet_v2.onnx",
    "d7b3cd9ba8a7ceb13baa8c4720902e27ca3112eff52f926c08804af6b6eecc7b",
    "d29c87568ca9b5662da803b10f217c4db20b142b",
)
OPTIONAL_NETWORKS = {
    "auraface": Weights(
        "fal/AuraFace-v1",
        "glintr100.onnx",
        "a7933ea5330113b01c9b60351d8f4c33003f145d8470ac5f0e52ee2effe25c60",
        "af6d057c9b0ec4071d4c49c80e3539258798b609",
    ),
}


def lacking(folder: Path) -> list[Weights]:
    """The neural pipeline's files that are absent from `folder`, or are not what their makers published."""
    return [weights for weights in WEIGHTS if not weights.is_in(folder)]


def has_liveness(folder: Path) -> bool:
    """Whether `folder` holds the liveness network: the published file, or another export of the same weights."""
    return LIVENESS.is_in(folder) or minifasnet.is_genuine(folder / LIVENESS.filename)


def download(folder: Path) -> list[Path]:
    """Download what `folder` lacks, and return the files that it then holds.

    Raises `Unavailable` if the neural pipeline's files cannot be had. If only liveness fails, it logs a warning.
    """
    paths = download_recognition(folder)
    try:
        paths.append(download_liveness(folder))
    except Unavailable as error:
        log.warning("%s Liveness checks are unavailable without it.", error.detail)
    return paths


def download_recognition(folder: Path) -> list[Path]:
    """Make `folder` hold the neural pipeline's files, and return them. Raises `Unavailable`."""
    for weights in lacking(folder):
        _fetch(weights, folder / weights.filename)
    return [folder / weights.filename for weights in WEIGHTS]


def download_liveness(folder: Path) -> Path:
    """Make `folder` hold the liveness network, and return its file. Raises `Unavailable`."""
    if not has_liveness(folder):
        _fetch(LIVENESS, folder / LIVENESS.filename)
    return folder / LIVENESS.filename


def download_network(name: str, folder: Path) -> Path:
    """Save one of `OPTIONAL_NETWORKS` in `folder` as NAME.onnx, and return that file. Raises `Unavailable`.

    Another file of that name is never replaced, since a gallery may depend on it.
    """
    if name not in OPTIONAL_NETWORKS:
        raise Invalid("unknown_network", f"No network {name!r} is offered. Choose: {', '.join(OPTIONAL_NETWORKS)}.")
    weights, path = OPTIONAL_NETWORKS[name], folder / f"{name}.onnx"
    if not path.exists():
        _fetch(weights, path)
    elif not replace(weights, filename=path.name).is_in(folder):
        raise Unavailable("weights_corrupt", f"{path} is not the published {name}. Move it away, and try again.")
    return path


def _fetch(weights: Weights, destination: Path) -> None:
    """Downloads to a temporary folder first, so that a file under its final name is always whole and checked."""
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"  # read on import
    from huggingface_hub import hf_hub_download

    try:
        destination.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=destination.parent, prefix=".download-") as scratch:
            path = hf_hub_download(
                weights.repository,
                weights.filename,
                revision=weights.revision,
                local_dir=scratch,
                endpoint=os.environ.get("HF_ENDPOINT", "").strip().rstrip("/") or HUB,
                token=os.environ.get("HF_TOKEN", "").strip() or False,  # never a token that a login saved on disk
            )
            if not weights.is_in(Path(scratch)):
                raise Unavailable("weights_corrupt", f"The downloaded {weights.filename} fails its SHA-256 check.")
            Path(path).replace(destination)
    except Unavailable:
        raise
    except Exception as error:  # the hub, its HTTP client and the disk share no base class
        raise Unavailable(
            "weights_missing",
            f"Could not download {weights.filename} from the Hugging Face repository {weights.repository} "
            f"({_cause(error)}).",
        ) from error


def _cause(error: BaseException) -> str:
    """The HTTP status, or else the kind of error. The error's own text may hold a mirror's address and password."""
    for each in (error, error.__cause__):
        if status := getattr(getattr(each, "response", None), "status_code", None):
            return f"HTTP {status}"
    return type(error.__cause__ or error).__name__
