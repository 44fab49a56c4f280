"""Runs the examples on each page of the manual, in order, against a new server.

    ```sh, ```python          must succeed; a line that ends in `# -> text` must print that text
    ```json, ```csv, ```yaml  is saved as example.json and so on, and JSON must parse
    <!-- test: commands -->   runs too, to prepare or check an example
    <!-- run by: file -->     before a block that another test runs
    <!-- not run: reason -->  before a block that no test can run

`localhost:8000` is the server, and every other host must be NAME.example, which is a stub on the loopback interface.
"""

import io
import json
import re
import shlex
import shutil
import subprocess
import sys
import textwrap
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from PIL import Image, ImageOps

from tests.programs import find_program
from tests.rosters import workbook, zipped
from tests.servers import PATIENCE_SECONDS, Server, forked_facegate
from tests.shared_data import CHECKOUT, shared

PAGES = sorted(
    path for pattern in ("*.md", "docs/*.md", "clients/*/*.md", "examples/*.md") for path in CHECKOUT.glob(pattern)
)
PARTS = re.compile(
    r"<!-- test:(?P<hidden>.*?)-->"
    r"|(?:<!-- (?P<excuse>not run|run by): (?P<why>[^\n]+?) -->\s*?)?^ *```(?P<kind>\w*)\n(?P<code>.*?)^ *```$",
    re.DOTALL | re.MULTILINE,
)
EXPECTED = re.compile(r"# -> (.*)$", re.MULTILINE)
SHELL = rf"""
set -uo pipefail
curl() {{
    if [[ " $* " == *" -N "* ]]; then  # a stream has no end
        command curl -sS --fail-with-body --noproxy '*' --max-time 1 "$@" || [ $? = 28 ]
    else
        command curl -sS --fail-with-body --noproxy '*' "$@"
    fi
}}
api() {{ curl -H "X-API-Key: $KEY" "$FACEGATE_URL/v1/$1" "${{@:2}}"; }}
python() {{ {shlex.quote(sys.executable)} "$@"; }}
new_key() {{
    local fields='import json, sys; print(json.dumps({{"name": "example"}} | json.loads(sys.argv[1])))'
    api keys -d "$(python -c "$fields" "$1")" | grep -o '"key":"[^"]*' | cut -d '"' -f 4
}}
printed() {{ [[ $(tr -d ' \n' < .output) == *"${{1// /}}"* ]]; }}
failed() {{ printf '%s\n%s\n' "$1" "$(tail -c 2000 .output)"; exit 1; }}
"""


def steps_of(page):
    """The kind and the code of each example that is run here."""
    for part in PARTS.finditer(page.read_text()):
        if part["hidden"]:
            yield "sh", textwrap.dedent(part["hidden"]).strip() + "\n"
        elif part["excuse"] == "run by":
            assert (CHECKOUT / part["why"]).is_file(), part["why"]
        elif not part["excuse"] and part["kind"] not in ("", "text"):
            yield part["kind"], textwrap.dedent(part["code"])


def commands_in(code):
    """Each whole command, which may span lines."""
    command = ""
    for line in code.splitlines(keepends=True):
        command += line
        if command.endswith("\\\n"):
            continue
        if not subprocess.run(["bash", "-n"], input=command, capture_output=True, text=True).stderr:
            yield command
            command = ""
    assert not command


def as_shell(kind, code):
    def checked(command, source):
        tests = " && ".join(f"printed {shlex.quote(text)}" for text in EXPECTED.findall(source))
        may_fail = tests and kind == "sh"  # it may show a refusal
        check = f"; {tests}" if may_fail else f" && {tests or 'true'}"
        return f"{{ :\n{command}\n}} > .output 2>&1 {check} || failed {shlex.quote(source)}\n"

    if kind == "sh":
        return "".join(checked(command, command) for command in commands_in(code))
    if kind == "python":
        return checked(f"python -c {shlex.quote(code)}", code)
    assert kind in ("json", "csv", "yaml"), f"say which test runs this {kind}: {code}"
    if kind == "json":
        json.loads(code)
    return f"printf %s {shlex.quote(code)} > example.{kind}\n"


def on_loopback(code, server, stub):
    def address(found):
        return server if found[0].endswith(":8000") and "example" not in found[0] else stub

    code = re.sub(r"(?:localhost|127\.0\.0\.1):\d+|(?:[\w-]+\.)+example\b(?:\.com)?(?::\d+)?", address, code)
    hosts = set(re.findall(r"\w://(?:[^/@\s]*@)?([\w.:-]+)", code))
    assert hosts <= {server, stub}, "an example must name no real host"
    return code


class Stub(BaseHTTPRequestHandler):
    def do_GET(self):
        self.rfile.read(int(self.headers.get("content-length", 0)))
        self.send_response(200)
        self.end_headers()

    do_POST = do_PUT = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def stub():
    with ThreadingHTTPServer(("127.0.0.1", 0), Stub) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture(scope="module")
def stock(orl, tmp_path_factory):
    """A folder with the files that examples name."""

    def jpeg(image):
        image.convert("RGB").save(file := io.BytesIO(), "JPEG", quality=95)
        return file.getvalue()

    me = ImageOps.exif_transpose(Image.open(shared("data/liveness/live.jpg")))
    frames = ("me-again", "frame", "door", "door/1", "door/2", "1", "2", "3")
    files = {f"{name}.jpg": jpeg(me.crop((2 * at, at, *me.size))) for at, name in enumerate(("me", *frames))}
    files["stranger.jpg"] = jpeg(Image.open(io.BytesIO(orl(10))))
    people = [f"e-{1042 + number}" for number in range(4)]
    photos = {
        f"{person}/{photo}.jpg": jpeg(Image.open(io.BytesIO(orl(number, photo))))
        for number, person in enumerate(people, 1)
        for photo in (1, 2, 3)
    }
    rows = [["id", "name"], *([person, f"Name of {person}"] for person in people)]
    files |= {f"photos/{name}": photo for name, photo in photos.items()}
    files |= {"photos.zip": zipped(photos), "staff.xlsx": workbook(rows)}
    files["staff.csv"] = "".join(",".join(row) + "\n" for row in rows).encode()
    folder = tmp_path_factory.mktemp("stock")
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(CHECKOUT)))
def test_the_examples_work_as_written(page, stock, stub, tmp_path):
    if not (steps := list(steps_of(page))):
        return
    find_program("curl")
    shutil.copytree(stock, tmp_path, dirs_exist_ok=True)
    with Server(
        tmp_path, weights_dir=shared("weights"), admin_key=None, empty=page == CHECKOUT / "README.md"
    ) as server:
        key, address = (server.data_dir / "admin.key").read_text().strip(), server.url.removeprefix("http://")
        script = SHELL + f'facegate() {{ {shlex.join(forked_facegate())} "$@"; }}\n'
        script += "".join(as_shell(kind, on_loopback(code, address, stub)) for kind, code in steps)
        variables = server.variables(url=server.url, key=key) | {"KEY": key, "CHECKOUT": str(CHECKOUT)}
        (tmp_path / ".script").write_text(script)
        options = {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True, "timeout": 2 * PATIENCE_SECONDS}
        done = subprocess.run(["bash", ".script"], cwd=tmp_path, env=variables, **options)
        server.kill()  # stopping in good order takes a while
    output = (tmp_path / ".output").read_text(errors="replace") if (tmp_path / ".output").exists() else ""
    assert done.returncode == 0, done.stdout + done.stderr or output
