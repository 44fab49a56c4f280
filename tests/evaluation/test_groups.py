from dataclasses import replace

import numpy as np
import pytest

from app.errors import Invalid
from app.evaluation.configuration import Configuration
from app.evaluation.groups import Group, parse_groups, results_by_group
from app.evaluation.training import compare
from tests.recognition.galleries import dataset, photos

PEOPLE = ["007", "Zoë", "ann"]
CLEAN = "id,shift\n007,day\nZoë,night\nann,day\n"


def test_each_group_gets_its_own_peoples_results():
    gallery = dataset([3] * 20)
    poor = photos("embedding", gallery.labels, noise=100)
    gallery = replace(gallery, vectors=np.where(gallery.labels[:, None] < 5, poor, gallery.vectors))
    contest = compare([Configuration.parse("template")], gallery, 0.01, lambda *_: None)
    groups = [Group("light", "poor", range(5)), Group("light", "good", range(5, 20)), Group("light", "none", [99])]
    results = results_by_group(contest.winner.attempts, groups)
    assert [(each["people"], each["identified"]["rate"]) for each in results] == [(5, 0), (15, 1), (0, None)]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\N{BYTE ORDER MARK}" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace("\n", ",,\n"),
        "Staff list,\n\n" + CLEAN + ",\n",
        CLEAN + CLEAN,
        CLEAN.replace("007", "7").replace("Zoë", "ZOE\N{COMBINING DIAERESIS}").replace("ann,day", " ann , Day "),
        "shift,Employee ID\nday,007\nnight,Zoë\nday,ann",
    ],
)
def test_a_table_is_read_as_spreadsheets_save_it(text):
    assert parse_groups(text.encode(), PEOPLE) == ([Group("shift", "day", [0, 2]), Group("shift", "night", [1])], [])


def test_what_is_left_out_is_named():
    rows = [f"{number},Name {number},a" for number in range(1, 31)]
    groups, notes = parse_groups("\n".join(["id,name,team", *rows]).encode(), [str(number) for number in range(30)])
    assert groups == [Group("team", "a", list(range(1, 30)))]
    assert [note.split('"')[1] for note in notes] == ["name", "30", "0"]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "header row"),
        (b"007,day\nann,day", "header row"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        (CLEAN.encode("cp1252"), "not UTF-8"),
        (b'id,shift\n007,"day\nann,day', "not valid CSV"),
        (b"id,shift\n007,day,late", "line 2 has more cells"),
        (b"id,shift\n007,day\n007,night", "line 3 lists"),
        (b"id,shift\nbob,day", "name of a sub-folder"),
        (b"id,shift\n007,", "column of groups"),
        (b"id,shift\n7,day", "any of 2 sub-folders"),
    ],
)
def test_a_table_that_is_unclear_is_refused_with_the_cause(data, cause):
    with pytest.raises(Invalid, match=cause):
        parse_groups(data, [*PEOPLE, "07"])
