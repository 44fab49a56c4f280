"""Opening a roster's file within limits: its lines, and the zip that may hold it. Nothing is unpacked to disk."""

import zipfile
import zlib
from collections.abc import Iterable
from contextlib import suppress
from typing import IO, NamedTuple

from app.addons.roster.photo_names import ROSTER_SUFFIXES, is_junk, suffix_of
from app.addons.roster.shapes import MAX_ROWS
from app.errors import Invalid, TooLarge

MAX_COLUMNS = 256
MAX_CELLS = 5_000_000
UNCALCULATED = "#UNCALCULATED"  # stands for a formula that was saved without its result
MAX_FILES = 250_000
MAX_UNPACKED_BYTES = 20 * 2**30
MAX_ROSTER_BYTES = 128 * 2**20
SIGNATURES = (b"PK\x03\x04", b"PK\x05\x06")  # the second starts an empty zip

_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, ValueError)  # what zipfile raises
_ENCRYPTED, _UTF8_NAME = 0x1, 0x800
_SPREADSHEETS = {*ROSTER_SUFFIXES, ".xls", ".xlsb", ".ods", ".numbers"}


class TextLine(NamedTuple):
    number: int
    cells: list[str]
    hidden: bool = False  # or struck out


def within_limits(lines: Iterable[TextLine]) -> list[TextLine]:
    """Raises `TooLarge` before too many lines are in memory."""
    kept, cells = [], 0
    for line in lines:
        kept.append(line)
        cells += len(line.cells)
        if len(kept) > MAX_ROWS or cells > MAX_CELLS or any(line.cells[MAX_COLUMNS:]):
            raise too_large()
    return kept


def too_large() -> TooLarge:
    limits = f"{MAX_ROWS:,} rows, {MAX_COLUMNS} columns and {MAX_CELLS:,} cells"
    return TooLarge("roster_too_large", f"A roster may have at most {limits}.")


def unreadable(cause: str) -> Invalid:
    return Invalid("invalid_roster", f"The roster cannot be read: {cause}.")


def open_zip(stream: IO[bytes], max_unpacked_bytes: int = MAX_UNPACKED_BYTES) -> zipfile.ZipFile:
    """Read the zip's index, and check the sizes in it. zipfile never unpacks more than a file's stated size."""
    try:
        archive = zipfile.ZipFile(stream)
    except _DAMAGE:
        raise Invalid("invalid_zip", "The file is damaged, cut short or no zip. Copy or save it again.") from None
    members = archive.infolist()
    if len(members) > MAX_FILES:
        raise TooLarge("zip_too_large", f"The zip may hold at most {MAX_FILES:,} files.")
    if sum(member.file_size for member in members) > max_unpacked_bytes:
        raise TooLarge("zip_too_large", f"The file may unpack to at most {max_unpacked_bytes >> 20:,} MB.")
    if any(member.flag_bits & _ENCRYPTED for member in members):
        raise Invalid("invalid_zip", "The zip has a password. Unpack it, and import the files.")
    if any(member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for member in members):
        raise Invalid("invalid_zip", "The zip uses a rare kind of compression. Unpack it, and import the files.")
    return archive


def files_in(archive: zipfile.ZipFile) -> dict[str, zipfile.ZipInfo]:
    """The zip's files by path, with forward slashes."""
    named = ((_path_of(member), member) for member in archive.infolist())
    return {path: member for path, member in named if path and not path.endswith("/")}


def unpacked(archive: zipfile.ZipFile, member: zipfile.ZipInfo, limit: int) -> bytes:
    """At most `limit` bytes of one file."""
    try:
        with archive.open(member) as stream:
            return stream.read(limit)
    except _DAMAGE:
        raise Invalid("invalid_zip", "The zip is damaged. Copy or save it again.") from None


def is_workbook(archive: zipfile.ZipFile) -> bool:
    """Whether the zip is an xlsx file. Raises `Invalid` for another office program's file."""
    names = set(archive.namelist())
    if names & {"mimetype", "Index/Document.iwa", "xl/workbook.bin"}:
        raise Invalid("invalid_roster", "This kind of spreadsheet cannot be read. Save it as .xlsx.")
    return "[Content_Types].xml" in names


def roster_in(archive: zipfile.ZipFile) -> bytes | None:
    """The content of the zip's one roster, if it has any."""
    files = files_in(archive)
    if not (paths := [path for path in files if suffix_of(path) in _SPREADSHEETS and not is_junk(path)]):
        return None
    if len(paths) > 1:
        raise Invalid("invalid_roster", f"The zip holds both {paths[0]} and {paths[1]}. Unpack it, and import one.")
    if files[paths[0]].file_size > MAX_ROSTER_BYTES:
        raise TooLarge("roster_too_large", f"A roster in a zip may have at most {MAX_ROSTER_BYTES >> 20} MB.")
    return unpacked(archive, files[paths[0]], MAX_ROSTER_BYTES)


def _path_of(member: zipfile.ZipInfo) -> str:
    path = member.filename
    if not member.flag_bits & _UTF8_NAME:  # Finder writes UTF-8 without saying so, and Explorer writes code page 437
        with suppress(UnicodeError):
            path = path.encode("cp437").decode()
    return path.replace("\\", "/").removeprefix("./").lstrip("/")
