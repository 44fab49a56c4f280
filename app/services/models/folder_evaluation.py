"""Compare methods on a folder with one sub-folder of photos for each person. Nothing is stored."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from app.errors import FacegateError, Invalid
from app.evaluation.configuration import Configuration, Dataset
from app.evaluation.findings import Findings, Skipped, results_of
from app.evaluation.groups import Group, parse_groups, results_by_group
from app.evaluation.training import Progress, compare
from app.services.search.cache import features_of
from app.services.state.networks import as_prior
from app.vision.extraction import Pipeline
from app.vision.face import Face
from app.vision.networks.registry import population

# Every method once, on features where it differs from the others. The first is the one to beat.
EVERY_METHOD = (
    "template",
    "kpcr:embedding:response",
    "pcr:gabor",
    "gda:gabor",
    "plsr:pixels",
    "kplsr:pixels",
    "lda:pixels",
    "crc:pixels",
    "pcrc",
    "mspcrc",
)
MAX_FILE_BYTES = 32 * 2**20  # what the server would take
READING_SHARE = 0.4  # of the progress bar


def parse_candidates(methods: Sequence[str]) -> list[Configuration]:
    """Parse texts of the form `method[:features[:decision]]`. An empty list stands for every method."""
    candidates = []
    for text in methods or EVERY_METHOD:
        method, _, rest = text.partition(":")
        features, _, decision = rest.partition(":")
        if method == "auto":
            raise Invalid("unknown_method", "Leave out --method to compare every method and be told which to pick.")
        candidates.append(Configuration.parse(method, features or None, decision=decision or None))
    return list(dict.fromkeys(candidates))


def evaluate_folder(
    folder: Path,
    pipeline: Pipeline,
    candidates: Sequence[Configuration],
    target_fpir: float,
    progress: Progress,
    cropped: bool = False,
    groups_csv: bytes | None = None,
) -> Findings:
    """Cross-validate `candidates` on the photos in `folder`. With `groups_csv`, also give the rates by group."""
    people = files_by_person(folder)
    groups, group_notes = ([], []) if groups_csv is None else parse_groups(groups_csv, list(people))
    dataset, skipped = _read(folder, people, pipeline, cropped, progress)
    contest = compare(
        candidates,
        dataset,
        target_fpir,
        lambda done, doing: progress(READING_SHARE + done * (1 - READING_SHARE), doing),
    )
    findings = Findings(
        folder=_legible(folder.resolve().name),
        pipeline=pipeline.name,
        target_fpir=target_fpir,
        people=len(dataset.photo_counts),
        photos=len(dataset.labels),
        skipped=skipped,
        results=results_of(contest),
    )
    if groups:
        groups = [Group(_legible(group.column), _legible(group.value), group.labels) for group in groups]
        findings["groups"] = results_by_group(contest.winner.attempts, groups)
        findings["group_notes"] = [_legible(note) for note in group_notes]
    return findings


def _read(
    folder: Path, people: dict[str, list[Path]], pipeline: Pipeline, cropped: bool, progress: Progress
) -> tuple[Dataset, list[Skipped]]:
    files = [(label, file) for label, theirs in enumerate(people.values()) for file in theirs]
    labels, faces, skipped = [], [], []
    seen: set[bytes] = set()
    for done, (label, file) in enumerate(files):
        progress(READING_SHARE * done / len(files), "Finding faces")
        try:
            faces.append(face_in(file, pipeline, seen, cropped))
            labels.append(label)
        except FacegateError as error:
            skipped.append(Skipped(file=_legible(str(file.relative_to(folder))), code=error.code, detail=error.detail))
    if not faces:
        raise Invalid(
            "no_photos",
            f"None of the {len(files):,} files in sub-folders of {_legible(str(folder))} is a photo of a face. "
            "Put each person's photos in a sub-folder of their own.",
        )
    vectors, crops = np.array([face.vector for face in faces]), np.array([face.crop for face in faces])
    prior = as_prior(population(pipeline.name))
    return Dataset(np.array(labels), vectors, prior, lambda features, rows: features_of(crops[rows], features)), skipped


def files_by_person(folder: Path) -> dict[str, list[Path]]:
    """The files in and below each sub-folder, by its name, in order. Hidden files and folders are left out."""
    return {
        person.name: [
            file
            for file in sorted(person.rglob("*"))
            if file.is_file() and not any(part.startswith(".") for part in file.relative_to(person).parts)
        ]
        for person in sorted(folder.iterdir())
        if person.is_dir() and not person.name.startswith(".")
    }


def face_in(file: Path, pipeline: Pipeline, seen: set[bytes], cropped: bool = False) -> Face:
    """Raises if the file cannot be read, has no face, or is a copy of one whose digest is in `seen`."""
    try:
        if file.stat().st_size > MAX_FILE_BYTES:
            raise Invalid("too_large", f"The file is over {MAX_FILE_BYTES >> 20} MB.")
        image = file.read_bytes()
    except OSError as error:
        raise Invalid("unreadable", f"The file cannot be read: {error.strerror}.") from error
    digest = hashlib.sha256(image).digest()
    if digest in seen:
        raise Invalid("duplicate", "It is a copy of an earlier file, and would be recognised too easily.")
    face, _ = pipeline.enrol(image, cropped=cropped, force=True)
    seen.add(digest)
    return face


def _legible(name: str) -> str:
    """Escape what cannot be printed, such as terminal codes or undecodable bytes in a name."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in name)
