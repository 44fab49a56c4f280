"""The photos that are to be sent to a server, in a folder or in a zip."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from zipfile import ZipFile, ZipInfo

from app.errors import Invalid, TooLarge
from app.services.roster.archive import files_in, unpacked

MAX_REQUEST_BYTES = 31 * 2**20  # the server's limit, less room for the multipart wrapping


@dataclass(eq=False)
class ZipEntry:
    """A file or folder in a zip. It has the parts of `Path` that an import uses."""

    archive: ZipFile
    path: PurePosixPath  # that of the zip, and then the one inside it
    member: ZipInfo | None = None  # None for a folder
    children: dict[str, "ZipEntry"] = field(default_factory=dict)

    @classmethod
    def top_of(cls, archive: ZipFile, file: Path) -> "ZipEntry":
        top = cls(archive, PurePosixPath(file.as_posix()))
        for path, member in files_in(archive).items():
            entry = top
            for name in PurePosixPath(path).parts:
                entry = entry.children.setdefault(name, cls(archive, entry.path / name))
            entry.member = member
        return top

    def __str__(self) -> str:
        return str(self.path)

    @property
    def name(self) -> str:
        return self.path.name

    @property
    def stem(self) -> str:
        return self.path.stem

    @property
    def suffix(self) -> str:
        return self.path.suffix

    def is_dir(self) -> bool:
        return self.member is None

    def iterdir(self) -> Iterable["ZipEntry"]:
        return self.children.values()


Entry = Path | ZipEntry


def files_under(folder: Entry, depth: int = 16) -> Iterator[tuple[str, Entry]]:
    """Each file down to `depth` folders, with its path from `folder` on."""
    for entry in folder.iterdir():
        if not entry.is_dir():
            yield entry.name, entry
        elif depth and not entry.name.startswith((".", "$")):
            yield from ((f"{entry.name}/{path}", file) for path, file in files_under(entry, depth - 1))


def read_photo(file: Entry) -> bytes:
    """The file's bytes. Raises `Invalid` if it cannot be read, and `TooLarge` if no request could hold it."""
    try:
        if isinstance(file, ZipEntry):
            assert file.member
            image = unpacked(file.archive, file.member, MAX_REQUEST_BYTES + 1)
        else:
            with file.open("rb") as stream:
                image = stream.read(MAX_REQUEST_BYTES + 1)
    except OSError as error:
        raise Invalid("unreadable_file", f"The file cannot be read: {error.strerror}.") from None
    if len(image) > MAX_REQUEST_BYTES:
        raise TooLarge("file_too_large", f"The file is over {MAX_REQUEST_BYTES >> 20} MB. Save it smaller.")
    return image
