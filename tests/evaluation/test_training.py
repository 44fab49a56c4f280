import json
import tracemalloc
from dataclasses import asdict, replace

import numpy as np
import pytest
from pydantic import TypeAdapter
from scipy import stats

from app.errors import Invalid
from app.evaluation.configuration import Configuration
from app.evaluation.findings import RATES
from app.evaluation.report import ATTEMPT, Report, rate, report_card
from app.evaluation.training import Comparison, Recipe, Trial, check, choose, describe_with_auto, train, warning_about
from app.recognition.method import Limit
from app.recognition.methods import METHODS
from tests.recognition.galleries import dataset, photos


def run(gallery, target_fpir=0.01, **recipe):
    steps = []
    trained = train(Recipe(**recipe), gallery, target_fpir, lambda done, doing: steps.append(done))
    assert steps == sorted(steps)
    assert 0 <= steps[0] <= steps[-1] <= 1
    json.dumps(
        [asdict(trained.configuration.params), trained.details, trained.report, trained.comparison], allow_nan=False
    )
    TypeAdapter(tuple[Report, list[Comparison] | None]).validate_python((trained.report, trained.comparison))
    return trained


@pytest.mark.parametrize("photo_counts", [[1], [4], [1, 1], [2, 1], [1] * 12, [2, 2, 2]])
def test_an_empty_request_on_a_tiny_gallery_keeps_the_templates_and_says_it_cannot_tell(photo_counts):
    trained = run(dataset(photo_counts))
    assert (trained.configuration.method.name, trained.recogniser, trained.report["too_small"]) == (
        "template",
        None,
        True,
    )
    assert "too small to tell" in trained.report["notes"][0]


def test_the_report_card_counts_held_out_photos_and_people():
    trained = run(dataset([3] * 12), method="plsr")
    counts = {name: (trained.report[name]["count"], trained.report[name]["of"]) for name in RATES}
    assert counts == {"rank1": (36, 36), "identified": (36, 36), "misnamed": (0, 36), "strangers_accepted": (0, 36)}
    assert not trained.report["too_small"]
    assert "cannot confirm a rate of 0.01" in trained.report["notes"][0]
    assert (len(trained.recogniser.people), trained.comparison) == (12, None)


@pytest.mark.parametrize(("count", "total"), [(0, 10), (3, 7), (99, 100), (500, 500)])
def test_the_interval_is_wilsons(count, total):
    ours = rate(np.arange(total) < count)
    expected = stats.binomtest(count, total).proportion_ci(method="wilson")
    assert (ours["low"], ours["high"]) == pytest.approx(expected, abs=1e-5)


def test_auto_keeps_the_templates_when_they_do_well_and_shows_the_comparison():
    trained = run(dataset([3] * 12))
    assert [(row["method"], row["chosen"]) for row in trained.comparison if row["chosen"]] == [("template", True)]
    assert {row["status"] for row in trained.comparison} == {"tried"}
    assert trained.recogniser is None


def test_auto_takes_a_model_that_is_really_better():
    trained = run(dataset([4] * 20, noise=1.4), 0.001)  # the embeddings are poor, and the other features good
    templates = trained.comparison[0]["report"]
    assert (trained.recogniser.features, trained.recogniser.decision) == ("gabor", "response")
    assert trained.report["identified"]["count"] > templates["identified"]["count"]
    assert trained.details["response_threshold"] == trained.recogniser.response_threshold(0.001)


def trial(missed, strangers_accepted=0):
    attempts = np.zeros(200, ATTEMPT)
    attempts[:100] = (0, True, 1, 0, 0, False, True)
    attempts["accepted"][list(missed)] = False
    attempts["accepted"][100 : 100 + strangers_accepted] = True
    gallery = dataset([5] * 20)
    return Trial(Configuration.parse("template"), attempts, report_card(attempts, gallery, gallery, 0.01), 0)


@pytest.mark.parametrize(
    ("missed", "strangers_accepted", "wins"),
    [
        (range(2), 0, True),
        (range(2), 1, True),  # the target allows one in a hundred
        (range(2), 4, False),
        (range(9), 0, False),  # one more identified is luck
        (range(20, 28), 0, False),  # and so is ten gained for eight lost
    ],
)
def test_a_challenger_needs_more_than_luck_and_may_not_pay_in_strangers(missed, strangers_accepted, wins):
    baseline, challenger = trial(range(10)), trial(missed, strangers_accepted)
    assert choose([baseline, challenger], 0.01) is (challenger if wins else baseline)


def test_with_no_time_auto_tries_only_the_first_candidate():
    first, *others = run(dataset([3] * 12), params={"budget_seconds": 0}).comparison
    assert first["status"] == "tried"
    assert {(row["status"], row["report"]) for row in others} == {("out_of_time", None)}


def test_auto_says_why_it_left_a_candidate_out():
    unsuitable = [row for row in run(dataset([1, 3, 3])).comparison if row["status"] == "unsuitable"]
    assert any("at least 10" in row["detail"] for row in unsuitable)
    assert any("2 photos of everyone" in row["detail"] for row in unsuitable)


def test_auto_respects_the_features_and_decision_it_is_given():
    trained = run(dataset([2] * 12), features="gabor", decision="response")
    assert {(row["features"], row["decision"]) for row in trained.comparison} == {("gabor", "response")}


@pytest.mark.parametrize(
    ("recipe", "photo_counts", "code"),
    [
        (Recipe(), [], "too_few_people"),
        (Recipe(decision="response"), [3] * 9, "too_few_people"),
        (Recipe(features="sound"), [3, 3], "invalid_params"),
        (Recipe(params={"components": 3}), [3, 3], "invalid_params"),
        (Recipe("gda"), [3, 1], "too_few_photos"),
        (Recipe("kplsr"), [3] * 10_000, "gallery_too_large"),
    ],
)
def test_refusals_need_only_the_photo_counts(recipe, photo_counts, code):
    with pytest.raises(Invalid) as refusal:
        check(recipe, np.array(photo_counts, np.int64))
    assert refusal.value.code == code


def test_ten_thousand_people_need_no_crops_and_no_photos_by_people_matrix(monkeypatch):
    # Tracing slows each probe.
    monkeypatch.setattr("app.evaluation.training.QUICK_SAMPLE", Limit(people=100, photos=300))
    gallery = replace(dataset([3] * 10_000), load=None)
    tracemalloc.start()
    trained = run(gallery, method="pcr")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 300e6  # that matrix alone would take 1,200 MB
    assert len(trained.recogniser.people) == 10_000
    assert trained.report["sampled"]
    assert "sample of 100 people" in trained.report["notes"][-1]


def test_a_model_that_is_worse_than_the_templates_gets_a_warning():
    gallery = dataset([3] * 6)  # too small for a full report card, but not for this
    noisy = photos("gabor", gallery.labels, noise=30)
    report = run(replace(gallery, load=lambda _features, rows: noisy[rows]), method="pcr", features="gabor").report
    untrained = run(gallery, method="template").report
    assert report["templates"] == untrained["templates"] == {name: untrained[name] for name in RATES}
    assert "and plain templates 100.0%" in report["warning"]
    assert untrained["warning"] is None
    assert run(gallery, method="pcr").report["warning"] is None


def test_a_model_that_cannot_be_compared_gets_a_warning():
    assert "may be worse" in run(dataset([1] * 6), method="pcr").report["warning"]
    assert run(dataset([1] * 6)).report["warning"] is None


def test_accepting_more_strangers_is_worse_and_one_more_miss_is_not():
    templates = trial(range(10)).attempts
    assert "accepted 5 strangers" in warning_about(trial([], strangers_accepted=5).attempts, templates, 0.01)
    assert warning_about(trial(range(11)).attempts, templates, 0.01) is None


def test_a_report_card_from_before_the_comparison_is_still_valid():
    old = trial([]).report
    assert TypeAdapter(Report).validate_python(old) == old
    assert not {"templates", "warning"} & set(old)


def test_auto_is_described_with_the_methods():
    *methods, auto = describe_with_auto()
    assert [method["name"] for method in methods] == list(METHODS)
    check(Recipe(auto["name"], params={each["name"]: each["default"] for each in auto["params"]}), np.array([2, 2]))
    assert [each["name"] for each in auto["params"]] == ["budget_seconds"]
