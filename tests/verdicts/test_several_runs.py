"""Several runs against a baseline get one verdict, which claims no more than their tests show."""

import json
from pathlib import Path

import pytest

from gradewell import Metric, compare, evaluate

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def grade(given):
    return {"grade": given}


grade.metrics = [Metric("grade", low=1, high=5)]


def run(name, scores, **options):
    rows = [{"query": f"Q{n}", "given": score} for n, score in enumerate(scores)]
    return evaluate(data=rows, evaluators={"grade": grade}, evaluation_name=name, **options).run_id


def test_each_run_has_its_place_in_the_verdict():
    scores = {"base": 3, "good": 4, "best": 5, "same": 3, "poor": 1}
    base, good, best, same, poor = (run(name, [score] * 20) for name, score in scores.items())

    def overall(*runs):
        [verdict] = {each.overall for each in compare(base, list(runs))}
        return verdict

    assert overall(good) == "good is better on 1 metric, and worse on none."
    assert overall(poor, good, same) == (
        "Only good can be called better than base. poor is worse. "
        "same is not clearly better or worse."
    )
    assert overall(good, best) == (
        "good and best are better than base. Rank them to tell which is best."
    )
    assert overall(run("half", [5] * 10), poor) == (
        "half lacks 10 of the baseline's 20 rows. No run can be called better than base. poor is "
        "worse. They are compared on different rows: half on 10, poor on 20."
    )
    twin = run("good", [3] * 20)
    assert overall(good, twin).startswith(f"Only good ({good}) can be called better")


def test_half_of_the_rows_do_not_beat_all_of_them_in_any_report(gradewell):
    scores = [5] * 20 + [3] * 20
    runs = run("base", [3] * 40), run("whole", scores), run("half", scores, limit=20)
    verdict = compare(*runs)[0].overall
    assert verdict.endswith("They are compared on different rows: whole on 40, half on 20.")
    told = gradewell("compare", *runs, "-o", "a.md", "-o", "a.html", "-o", "a.json").out
    markdown, html, saved = (Path(f"a.{x}").read_text("utf-8") for x in ("md", "html", "json"))
    assert told.rstrip().endswith(verdict)
    assert verdict in markdown
    assert verdict in html
    assert [each["overall"] for each in json.loads(saved)] == [verdict] * 2
    assert "| grade, on the 20 rows that all scored | +2.00 | +2.00 |" in markdown
    assert "| +1.00 better (40 rows) | +2.00 better (20 rows) |" in markdown
