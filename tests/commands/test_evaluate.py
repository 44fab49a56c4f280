import json
import os
from html.parser import HTMLParser

import pytest
import typer
from typer.testing import CliRunner

from app.commands.evaluate import evaluate
from app.errors import FacegateError
from app.recognition.methods import METHODS
from app.vision.networks.pipelines import Pipelines
from tests.generated_faces import face
from tests.shared_data import shared

AWKWARD = "<img src=x onerror=alert(1)> [bold red]Zoë :smile: \x1b[2J"


class Page(HTMLParser):
    def __init__(self, file):
        super().__init__()
        self.tags, self.attributes, self.text = [], set(), ""
        self.feed(file.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.attributes |= {name for name, _ in attrs}

    def handle_data(self, data):
        self.text += data


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (empty := tmp_path / "no weights").mkdir()
    monkeypatch.setenv("FACEGATE_WEIGHTS_DIR", str(empty))
    monkeypatch.setenv("COLUMNS", "200")
    cli = typer.Typer()
    cli.command()(evaluate)
    return lambda folder, *options: CliRunner().invoke(cli, [str(folder), "--cropped", *options])


def fill(folder, photo_counts):
    for person, count in enumerate(photo_counts):
        (folder / f"person {person}").mkdir(parents=True)
        for photo in range(count):
            (folder / f"person {person}" / f"{photo}.png").write_bytes(face(person, photo))
    return folder


def findings(tmp_path):
    return json.loads((tmp_path / "facegate-report.json").read_text(encoding="utf-8"))


def test_compares_every_method_in_a_table_json_and_one_page(run, tmp_path):
    result = run(fill(tmp_path / "staff", [2] * 10))
    assert result.exit_code == 0, result.output
    assert "Using the classic pipeline" in result.stderr

    results = findings(tmp_path)["results"]
    page = Page(tmp_path / "facegate-report.html")
    assert {each["method"] for each in results} == set(METHODS)
    assert results[0]["report"]["rank1"]["count"] == 20
    assert all(each["name"] in result.stdout and each["name"] in page.text for each in results)
    assert page.tags.count("svg") == 2 + len(METHODS)
    assert not {"src", "href"} & page.attributes


def test_names_stay_text_and_unusable_files_are_listed(run, tmp_path):
    folder = fill(tmp_path / AWKWARD, [2, 2])
    (folder / AWKWARD).mkdir()
    (folder / AWKWARD / os.fsdecode(b"notes\xff.txt")).write_text("not a photo")
    (folder / "person 0" / "copy.png").write_bytes(face(0, 0))
    (folder / "person 0" / ".DS_Store").write_text("")
    result = run(folder, "-m", "template")

    legible = AWKWARD.replace("\x1b", "\\x1b")
    page = Page(tmp_path / "facegate-report.html")
    assert result.stdout.count(legible) == 2
    assert page.text.count(legible) == 3
    assert "img" not in page.tags
    skipped = findings(tmp_path)["skipped"]
    assert [each["file"] for each in skipped] == [f"{legible}/notes\\udcff.txt", "person 0/copy.png"]
    assert "leave out 2 of 6 files" in result.stdout


@pytest.mark.parametrize("photo_counts", [[1], [3], [1, 1], [1, 1, 1], [2, 1]])
def test_a_tiny_folder_gets_a_report_that_says_so(run, tmp_path, photo_counts):
    result = run(fill(tmp_path / "few", photo_counts), "-m", "template", "-m", "lda", "--html", "out/few.html")
    assert result.exit_code == 0, result.output
    assert "too small to tell" in Page(tmp_path / "out/few.html").text
    assert "Not tried" in result.stdout


@pytest.mark.parametrize(
    ("options", "code"),
    [
        ([], "no_photos"),
        (["-m", "svm"], "unknown_method"),
        (["-m", "pcrc:gabor"], "invalid_params"),
        (["--pipeline", "neural"], "weights_missing"),
    ],
)
def test_a_refusal_names_its_cause_and_writes_nothing(run, tmp_path, options, code):
    (tmp_path / "loose.png").write_bytes(face(0))
    error = run(tmp_path, *options).exception
    assert isinstance(error, FacegateError)
    assert error.code == code
    assert not list(tmp_path.glob("facegate-report.*"))


def test_it_measures_on_the_runtime_that_the_server_would_use(run, tmp_path, monkeypatch):
    monkeypatch.setenv("FACEGATE_WEIGHTS_DIR", str(shared("weights")))
    monkeypatch.setenv("FACEGATE_RUNTIME", "onnxruntime")
    get, runtimes = Pipelines.get, []
    monkeypatch.setattr(Pipelines, "get", lambda self, name: runtimes.append(self.runtime) or get(self, name))
    run(tmp_path)
    assert runtimes == ["onnxruntime f32"]


@pytest.mark.parametrize("target", ["0", "0.5", "nan"])
def test_the_target_must_be_one_a_gallery_could_have(run, tmp_path, target):
    assert run(tmp_path, "--target-fpir", target).exit_code == 2


def test_rates_by_group_count_each_persons_probes_and_keep_text_as_text(run, tmp_path):
    folder = fill(tmp_path / "staff", [2, 2, 3, 3, 3, 2])
    rows = [f"person {person};{'day' if person < 2 else AWKWARD}" for person in range(5)]
    (tmp_path / "groups.csv").write_text("\r\n".join(["ID;Shift", *rows]), encoding="utf-8-sig")
    result = run(folder, "-m", "template", "--groups", "groups.csv")
    assert result.exit_code == 0, result.output

    legible, page = AWKWARD.replace("\x1b", "\\x1b"), Page(tmp_path / "facegate-report.html")
    counts = {
        each["value"]: (each["people"], each["identified"]["of"], each["strangers_accepted"]["of"])
        for each in findings(tmp_path)["groups"]
    }
    assert counts == {"day": (2, 4, 4), legible: (3, 9, 9)}
    for text in (result.stdout, page.text):
        assert f"Shift: {legible}" in text
        assert 'in no group: 1, such as "person 5"' in text
    assert "img" not in page.tags
