"""What the commands of the core and of add-ons share: options, output, and the connection to a server."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any
from urllib.parse import quote

import typer

from app.errors import FacegateError, Invalid, TooLarge
from app.settings import Settings

if TYPE_CHECKING:
    from rich.progress import Progress

    import facegate_client

DEFAULT_URL = "http://127.0.0.1:8000"
SOME_REFUSED = 3  # the exit status; 1 is a failure, and 2 a mistyped command
MAX_REQUEST_BYTES = 31 * 2**20  # the server's limit, less room for the multipart wrapping

_PANEL = "Server"
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")

Url = Annotated[str, typer.Option(envvar="FACEGATE_URL", help="Its address.", rich_help_panel=_PANEL)]
Key = Annotated[
    str | None,
    typer.Option(envvar="FACEGATE_KEY", help="Default: the admin key, for a local server.", rich_help_panel=_PANEL),
]
CaFile = Annotated[
    Path | None,
    typer.Option(envvar="FACEGATE_CA_FILE", help="Trust this PEM certificate or authority.", rich_help_panel=_PANEL),
]
InGallery = Annotated[str | None, typer.Option(help="Default: the key's own, or `default`.", rich_help_panel=_PANEL)]
AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Cropped = Annotated[bool, typer.Option("--cropped", help="The photos are already face crops.")]


@contextmanager
def connect(
    url: str, key: str | None, gallery: str | None, ca_file: Path | None = None
) -> Iterator["facegate_client.Facegate"]:
    """This machine's admin key is used only for a loopback address. A client's error leaves the block as ours."""
    import facegate_client
    from facegate_client.clients import is_loopback

    try:
        key = _local_admin_key() if key is None and is_loopback(url) else key
        with facegate_client.Facegate(url, key or "", gallery=gallery, ca_file=ca_file) as server:
            yield server
    except facegate_client.FacegateError as error:
        raise FacegateError(error.code, error.detail) from None


def concerns_one_item(error: "facegate_client.FacegateError") -> bool:
    """Whether it is worth going on to the next photo or person."""
    is_refusal = error.status in (400, 409, 413, 422) and error.code != "not_facegate"
    return is_refusal or error.code in ("role_required", "group_forbidden", "subject_not_found")


def read_gallery(server: "facegate_client.Facegate") -> Any:
    name = server.gallery or server.request("GET", "/v1/whoami")["gallery"] or "default"
    return server.request("GET", f"/v1/galleries/{quote(name, safe='')}")


def read_photo(file: Path) -> bytes:
    """The file's bytes. Raises `Invalid` if it cannot be read, and `TooLarge` if no request could hold it."""
    try:
        with file.open("rb") as stream:
            return within_limit(stream.read(MAX_REQUEST_BYTES + 1))
    except OSError as error:
        raise Invalid("unreadable_file", f"The file cannot be read: {error.strerror}.") from None


def within_limit(image: bytes) -> bytes:
    if len(image) > MAX_REQUEST_BYTES:
        raise TooLarge("file_too_large", f"The file is over {MAX_REQUEST_BYTES >> 20} MB. Save it smaller.")
    return image


def _local_admin_key() -> str | None:
    settings = Settings()
    if settings.admin_key:
        return settings.admin_key.get_secret_value()
    return settings.admin_key_file.read_text() if settings.admin_key_file.exists() else None


def legible(text: str) -> str:
    """A file's name may hold a terminal's escape codes, or bytes that are no text at all."""
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text)


def say(*lines: str) -> None:
    for line in lines:
        print(legible(line))


def say_json(result: object) -> None:
    print(json.dumps(result, indent=2))


def say_columns(rows: Iterable[Sequence[str]]) -> None:
    """The first cell of each row, and the others lined up after it. Nothing is wrapped, so `grep` works."""
    labelled = [(legible(label), "  ".join(cells)) for label, *cells in rows]
    width = max((len(label) for label, _ in labelled), default=0)
    say(*(f"{label:<{width}}  {rest}".rstrip() for label, rest in labelled))


def progress_bar() -> "Progress":
    """On standard error, and only if that is a terminal."""
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    return Progress(console=console, transient=True, disable=not console.is_terminal)


def counted(number: int, one: str, many: str = "") -> str:
    return f"{number:,} {one if number == 1 else many or one + 's'}"
