"""Whose each photo is, by the names of its file and its folder. A doubtful photo goes to nobody."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import PurePosixPath

from app.addons.roster.shapes import Listed, UnmatchedPhoto

PHOTO_SUFFIXES = {
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".webp", ".avif", ".heic", ".heif"),
    *(".tif", ".tiff", ".bmp", ".gif", ".pgm", ".ppm", ".pnm"),
}
ROSTER_SUFFIXES = {".csv", ".tsv", ".xlsx", ".xlsm"}
MAX_DEPTH = 8  # how many parts of two paths are compared

_JUNK = {"thumbs.db", "ehthumbs.db", "desktop.ini", "__macosx", "icon\r", "@eadir", "$recycle.bin"}
_NUMBERED = re.compile(r"(.+?)(_\d\d?| ?\(\d\d?\))")


@dataclass
class Joined:
    photos: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))  # paths, by id
    missing: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))  # cells that fit no one file
    unmatched: list[UnmatchedPhoto] = field(default_factory=list)


def folded(name: str) -> str:
    """A file name in a form that ignores case and accents' encoding, as Windows and macOS do."""
    return unicodedata.normalize("NFC", name).casefold()


def is_junk(path: str) -> bool:
    """Whether the path is, or lies in, something that an operating system or Excel left behind."""
    return any(part.startswith((".", "~$")) or folded(part) in _JUNK for part in path.split("/"))


def suffix_of(path: str) -> str:
    return PurePosixPath(path).suffix.lower()


def photo_not_found(name: str) -> str:
    return f'The roster names the photo "{name}", which fits no file, or several.'


def join_photos(people: Sequence[Listed], paths: Iterable[str]) -> Joined:
    """Share out `paths`, which have forward slashes. A filled photo cell decides; other people are found by id."""
    files = sorted((path for path in set(paths) if not is_junk(path)), key=lambda path: (folded(path), path))
    photos = [path for path in files if suffix_of(path) in PHOTO_SUFFIXES]
    joined, by_ending = Joined(), _by_ending(photos if any(person.photos for person in people) else [])
    for person in people:
        for cell in person.photos:
            if found := _named_by(cell, by_ending):
                joined.photos[person.details.id] += found
            else:
                joined.missing[person.details.id].append(cell)

    settled = {path for paths in joined.photos.values() for path in paths}
    with_cells = {person.details.id for person in people if person.photos}
    owners = _Owners(people, photos)
    for path in (path for path in files if path not in settled and suffix_of(path) not in ROSTER_SUFFIXES):
        if suffix_of(path) not in PHOTO_SUFFIXES:
            detail = "It is not named like a photo."
        elif len(ids := owners.of(path)) != 1:
            detail = f"It could be of {' or '.join(sorted(ids))}." if ids else "Its name fits nobody in the roster."
        elif (owner := ids.pop()) in with_cells:
            detail = "The roster names other photos for this person."
        else:
            joined.photos[owner].append(path)
            continue
        joined.unmatched.append(UnmatchedPhoto(file=path, detail=detail))
    return joined


class _Owners:
    """Finds ids in paths like 1042.jpg, 1042_2.jpg, 1042 (2).jpg, 1042 Ann Lee.jpg and 1042/any.jpg."""

    def __init__(self, people: Sequence[Listed], photos: Collection[str]) -> None:
        self._ids: dict[str, set[str]] = defaultdict(set)
        self._with_names: dict[tuple[str, ...], set[str]] = defaultdict(set)
        for details in (person.details for person in people) if photos else ():
            self._ids[folded(details.id)].add(details.id)
            if details.name:
                self._with_names[_words(f"{details.id} {details.name}")].add(details.id)
        self._ids_end_in_numbers = any(map(_NUMBERED.fullmatch, self._ids))  # then a_2 may be someone else than a

        paths = [PurePosixPath(folded(photo)) for photo in photos]
        folders_of = defaultdict(set)
        for path in paths:
            folders_of[path.stem].add(path.parent)
        folders = {path.parent for path in paths}
        # If each person has a folder, 1.jpg in a stranger's folder is not a photo of the id 1.
        self._folders_are_people = any(self._named(folder.name) for folder in folders) or any(
            len(each) > 1 and _is_counter(stem) for stem, each in folders_of.items()
        )
        self._shared_folder = _shared_folder(folders)

    def of(self, photo: str) -> set[str]:
        """The ids that the photo could belong to."""
        path = PurePosixPath(photo)
        by_file = self._named(path.stem)
        if not by_file and not self._ids_end_in_numbers and (numbered := _NUMBERED.fullmatch(path.stem)):
            by_file = self._named(numbered[1])
        if by_folder := self._named(path.parent.name):
            return by_folder if _is_counter(path.stem) else by_folder | by_file
        is_in_subfolder = len(path.parent.parts) > self._shared_folder
        return set() if self._folders_are_people and is_in_subfolder else by_file

    def _named(self, name: str) -> set[str]:
        alike = self._ids.get(folded(name)) or self._with_names.get(_words(name)) or set()
        return {name} if name in alike else set(alike)


def _shared_folder(folders: Collection[PurePosixPath]) -> int:
    """The depth of the deepest folder that holds all of `folders`."""
    levels = zip(*(folder.parts for folder in folders), strict=False)
    return sum(1 for _ in takewhile(lambda names: len(set(names)) == 1, levels))


def _is_counter(stem: str) -> bool:
    return stem.isdecimal() and len(stem) <= 2


def _words(text: str) -> tuple[str, ...]:
    return tuple(re.findall(r"[^\W_]+", folded(text)))


def _by_ending(photos: Iterable[str]) -> dict[tuple[str, ...], dict[str, list[str]]]:
    """For the last parts of each photo's path and of its folder's: the photos, by the whole path that ends so."""
    index: dict[tuple[str, ...], dict[str, list[str]]] = defaultdict(dict)
    for photo in photos:
        for place in (photo, photo.rpartition("/")[0]):
            parts = tuple(folded(place).split("/"))
            for start in range(len(parts))[-MAX_DEPTH:]:
                index[parts[start:]].setdefault(place, []).append(photo)
    return index


def _named_by(cell: str, by_ending: dict[tuple[str, ...], dict[str, list[str]]]) -> list[str]:
    """The photos of the one file or folder that the cell names. One of the two paths must end with the other."""
    parts = PurePosixPath(folded(cell).replace("\\", "/")).parts
    for start in range(len(parts))[-MAX_DEPTH:]:
        places = by_ending.get(parts[start:], {})
        fitting = [photos for place, photos in places.items() if not start or place.count("/") < len(parts) - start]
        if fitting:
            return fitting[0] if len(fitting) == 1 else []
    return []
