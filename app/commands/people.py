"""The people to import, and which files are their photos."""

import unicodedata
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import ValidationError

from app.errors import Invalid
from app.services.common.fields import Input, Line, Moment, SubjectId

PHOTO_SUFFIXES = {
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".webp", ".avif", ".heic", ".heif"),
    *(".tif", ".tiff", ".bmp", ".gif", ".pgm", ".ppm", ".pnm"),
}
_JUNK = {"thumbs.db", "ehthumbs.db", "desktop.ini", "__macosx", "icon\r", "@eadir", "$recycle.bin"}


class Details(Input):
    """None leaves a field of an existing record as it is."""

    id: SubjectId
    name: Line | None = None
    badge: Line | None = None
    active: bool | None = None
    valid_from: Moment | None = None
    valid_until: Moment | None = None


@dataclass
class Enrollee:
    details: Details
    photos: list[Path]


@dataclass(frozen=True)
class Refusal:
    subject: str
    file: str | None  # None if it was the person's record
    code: str
    detail: str


@dataclass
class Intake:
    people: list[Enrollee] = field(default_factory=list)
    refused: list[Refusal] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)  # neither photos nor the usual junk

    def photos_in(self, folder: Path) -> list[Path]:
        """The photos directly inside `folder`. Sub-folders are skipped: they may be departments, not people."""
        entries = _entries(folder)
        self.skipped += [str(entry) for entry in entries if not _may_be_photo(entry)]
        return [entry for entry in entries if _may_be_photo(entry)]


def read_folder(folder: Path) -> Intake:
    """Read a folder with one sub-folder for each person, or one photo for each, named by their id."""
    intake, entries = Intake(), _entries(folder)
    loose = [entry for entry in entries if entry.suffix.lower() in PHOTO_SUFFIXES and not entry.is_dir()]
    named = [(photo.stem, [photo]) for photo in loose]
    for entry in entries:
        if entry.is_dir() and (photos := intake.photos_in(entry)):
            if loose:
                raise Invalid(
                    "mixed_folder",
                    f"{folder} holds both photos ({loose[0].name}) and folders of photos ({entry.name}), "
                    "so it is unclear which are people. Move one kind out.",
                )
            named.append((entry.name, photos))
        elif entry.is_dir() or entry.suffix.lower() not in PHOTO_SUFFIXES:
            intake.skipped.append(str(entry))
    if not named:
        raise Invalid("no_photos", f"There are no photos in {folder}, or in the folders directly inside it.")

    people: dict[str, Enrollee] = {}
    for name, photos in named:
        try:
            details = Details(id=name)
        except ValidationError as error:
            detail = f"The id {error.errors()[0]['msg'].removeprefix('Value error, ')}. Rename it."
            intake.refused += [Refusal(name, str(photo), "invalid_id", detail) for photo in photos]
        else:
            people.setdefault(details.id, Enrollee(details, [])).photos += photos
    intake.people = list(people.values())
    return intake


def folded(name: str) -> str:
    """A file name in a form that ignores case and accents' encoding, as Windows and macOS do."""
    return unicodedata.normalize("NFC", name).casefold()


def _entries(folder: Path) -> list[Path]:
    kept = (entry for entry in folder.iterdir() if not entry.name.startswith(".") and folded(entry.name) not in _JUNK)
    return sorted(kept, key=lambda entry: (folded(entry.name), entry.name))


def _may_be_photo(path: Path) -> bool:
    return path.suffix.lower() in {"", *PHOTO_SUFFIXES} and not path.is_dir()
