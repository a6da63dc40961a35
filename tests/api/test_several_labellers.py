"""Several people label one run: all their labels count, and a row stays one unit of evidence."""

import csv
from pathlib import Path

import pytest

from gradewell import GradewellWarning, Metric, calibrate, evaluate
from gradewell._store import Store
from gradewell._store.labels import Label

pytestmark = pytest.mark.filterwarnings("ignore::gradewell.GradewellWarning")


def run_of(scores):
    def grade(given):
        return {"grade": given}

    grade.metrics = [Metric("grade", low=1, high=5, threshold=3)]
    rows = [{"id": n, "query": f"Q{n}", "given": score} for n, score in enumerate(scores)]
    return evaluate(data=rows, evaluators={"grade": grade}).run_id


def label(run, who, values, is_random=True):
    labels = [
        Label(at, float(value), isinstance(value, bool), is_random, labeller=who)
        for at, value in enumerate(values)
        if value is not None
    ]
    with Store() as store:
        store.labels.save(store.runs.find(run), "grade.grade", labels)


def test_the_same_labels_by_more_people_are_no_more_evidence():
    run, labels = run_of([1, 2, 4, 5, 3] * 20), [1, 3, 4, 4, 2] * 6
    label(run, "A", labels)
    alone = calibrate(run)
    label(run, "B", labels)
    label(run, "C", labels[:12])
    together = calibrate(run)
    assert (together.mean, together.pass_rate) == (alone.mean, alone.pass_rate)
    assert together.agreement.best_threshold == alone.agreement.best_threshold
    for key, bounds in alone.agreement.intervals.items():
        assert getattr(together.agreement, key) == pytest.approx(getattr(alone.agreement, key))
        assert together.agreement.intervals[key].low == pytest.approx(bounds.low, abs=0.05)
    assert (alone.people, together.people.alpha, together.people.unanimous_rows) == (None, 1, 30)
    assert together.title == "grade against 72 labels of 30 rows, of 100 scored"


@pytest.mark.parametrize("order", ["AB", "BA"])
def test_a_tie_counts_half_each_way_whoever_was_last(order):
    run = run_of([5] * 10 + [1] * 10)
    labels = {"A": [True] * 10 + [False] * 10, "B": [False] * 4 + [True] * 6 + [False] * 10}
    for who in order:
        label(run, who, labels[who])
    found = calibrate(run)
    assert found.pass_rate.corrected.value == pytest.approx(0.4)
    assert found.agreement.kappa == pytest.approx(0.8)  # leaving the ties out would give 1
    assert found.agreement.best_threshold.balanced_accuracy == pytest.approx((1 + 10 / 12) / 2)
    table = found.agreement.confusion
    assert (table.both_pass, table.tied_judge_passes, table.both_fail) == (6, 4, 10)
    assert found.disagreements == []
    assert [(x.row, x.label) for x in found.people.disagreements] == [
        (n, "tie") for n in (1, 2, 3, 4)
    ]
    assert found.people.disagreements[0].people == "pass (A), fail (B)"
    assert found.people.alpha == pytest.approx(1 - 39 * 4 / (16 * 24))
    assert "People agree with each other moderately. They gave the same label on 16" in str(found)


def test_second_opinions_on_picked_rows_stay_out_of_the_correction():
    run = run_of([1, 5] * 20)
    label(run, "A", [1, 5] * 10)
    label(run, "B", [3, None] * 10, is_random=False)
    found = calibrate(run)
    assert found.mean.labels_only.value == 3
    assert "The correction leaves out 10 labels not drawn at random." in found.warnings
    assert (found.people.shared_rows, found.disagreements[0].label) == (10, 2)


def test_two_judges_are_held_against_everyones_labels():
    first, second = run_of([5] * 10 + [1] * 10), run_of([5] * 10 + [1] * 10)
    label(first, "A", [True] * 10 + [False] * 10)
    label(first, "B", [False] * 4 + [True] * 6 + [False] * 10)
    found = calibrate([first, second])
    assert (found.labelled, found.differences["kappa"].value) == (20, 0)
    assert found.baseline.agreement.kappa == found.candidate.agreement.kappa == pytest.approx(0.8)


def test_the_right_verdicts_with_other_scores_are_not_called_very_good():
    run = run_of([5] * 30 + [2] * 10)
    label(run, "A", [3] * 30 + [2] * 10)
    found = calibrate(run)
    assert (found.agreement.kappa, round(found.agreement.weighted_kappa, 2)) == (1, 0.27)
    assert found.headline == "The judge agrees with people only a little"
    assert "On pass and fail alone, it agrees very well." in str(found)


def test_a_second_person_gets_the_same_draw_on_the_command_line(gradewell):
    run = run_of([1, 5] * 10)
    for who, answers in (("A", ["pass", "fail"] * 6), ("B", ["pass"] * 12)):
        told = gradewell("calibrate", "--draw", 12, "--labeller", who, "-o", f"{who}.csv").out
        assert f"--labels {who}.csv --labeller {who}" in told
        rows = list(csv.DictReader(Path(f"{who}.csv").read_text("utf-8-sig").splitlines()))
        with Path(f"{who}.csv").open("w", encoding="utf-8", newline="") as file:
            writer = csv.DictWriter(file, rows[0])
            writer.writeheader()
            writer.writerows(row | {"label": x} for row, x in zip(rows, answers, strict=True))
        report = gradewell("calibrate", "--labels", f"{who}.csv", "--labeller", who).out
    report = " ".join(report.split())
    assert " ".join(calibrate(run).findings) in report
    assert "same label on 6 of the 12 rows" in report
    assert "people tie" in report
    assert "fail (A), pass (B)" in report


def test_a_file_with_no_name_says_what_it_replaces_and_how_to_mend_that():
    run = run_of([1, 5])
    Path("first.csv").write_text("id,label\n0,2\n1,4\n", encoding="utf-8")
    Path("second.csv").write_text("id,label\n0,3\n1,4\n", encoding="utf-8")
    calibrate(run, labels="first.csv")
    with pytest.warns(GradewellWarning, match="replaced 1 stored label.*first file again"):
        calibrate(run, labels="second.csv")
    calibrate(run, labels="first.csv")
    found = calibrate(run, labels="second.csv", labeller="B")
    assert found.people.disagreements[0].labels == {"": 2, "B": 3}
    with pytest.warns(GradewellWarning, match="repeats 2 labels stored with no name.*as two"):
        calibrate(run, labels="first.csv", labeller="A")
