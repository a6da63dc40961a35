"""Ranking several runs by quality, with their cost and latency."""

import json
import random
from pathlib import Path

import pytest
from scipy.stats import binomtest

from gradewell import InputError, Metric, compare, evaluate
from gradewell._reports.render.charts import trade_offs

pytestmark = pytest.mark.filterwarnings("ignore::gradewell.GradewellWarning")

SIZE = 30


def right(response):
    return {"right": response == "yes"}


right.metrics = [Metric("right", 0, 1, 1)]


def run(name, good, *, cost=None, seconds=1.0, fails=(), size=SIZE, **evaluators):
    """A result that is right on the rows in `good`, with its times set to `seconds`."""

    def app(id):
        if id in fails:
            raise ValueError("down")
        price = cost(id) if callable(cost) else cost
        return {"response": "yes" if id in good else "no", "cost": price}

    rows = [{"id": n, "query": f"q{n}"} for n in range(size)]
    evaluators = evaluators or {"right": right}
    result = evaluate(data=rows, target=app, evaluators=evaluators, evaluation_name=name)
    spent = result["run"]["spent"]
    spent["latency"] = [each and seconds for each in spent.get("latency", ())]
    return result


def column(ranking, name):
    return [getattr(each, name) for each in ranking.runs]


def test_runs_are_ordered_and_told_apart_whatever_order_they_come_in():
    runs = [
        run("large", range(29), cost=0.01, seconds=3),
        run("medium", range(27), cost=0.002, seconds=1),
        run("old", range(15), cost=0.004, seconds=2),
        run("local", range(3), seconds=4),
    ]
    ranking = compare(runs, rank=True)
    assert column(ranking, "name") == ["large", "medium", "old", "local"]
    assert [each.quality.value for each in ranking.runs] == [29 / 30, 0.9, 0.5, 0.1]
    assert column(ranking, "alike") == [(2,), (1,), (), ()]
    assert column(ranking, "cost_per_1000_rows") == pytest.approx([10, 2, 4, None])
    assert column(ranking, "latency_p95") == [3, 1, 2, 4]
    assert column(ranking, "is_unbeaten") == [True, True, False, None]
    assert ranking.headline == "large comes first, but cannot be told from medium."
    assert compare(random.Random(1).sample(runs, 4), rank=True).runs == ranking.runs

    by_cost = trade_offs(ranking)[0]
    assert [spot.x > by_cost.divide for spot in by_cost.spots] == [False, False, False, True]
    assert by_cost.ticks[-1] == (by_cost.spots[-1].x, "unknown")


def test_the_tests_allow_for_the_number_of_pairs():
    assert 0.05 / 2 < binomtest(6, 6).pvalue < 0.05
    best, other = run("best", range(26)), run("other", range(20))
    assert compare(best, other, rank=True).headline == "best is clearly the best."
    assert compare(best, other, other, rank=True).runs[0].alike == (2, 3)


def test_a_run_gains_nothing_by_failing_on_the_hard_rows():
    ranking = compare(
        run("crashes", range(10), fails=range(10, SIZE)), run("steady", range(20)), rank=True
    )
    assert column(ranking, "name") == ["steady", "crashes"]
    assert ranking.runs[1].quality.value == 10 / SIZE
    assert ranking.headline.startswith("crashes lacks scores on 20 rows, counted as the worst.")


def test_only_the_shared_rows_count_and_a_cost_that_is_partly_known_is_unknown():
    partly = run("partly", range(5), cost=lambda n: 0.1 if n else None, size=10)
    ranking = compare(run("whole", range(8), cost=lambda n: n // 10), partly, rank=True)
    assert (ranking.rows, [each.quality.value for each in ranking.runs]) == (10, [0.8, 0.5])
    assert column(ranking, "cost_per_1000_rows") == [0, None]
    assert any("20 rows of whole" in text for text in ranking.warnings)


def test_several_metrics_count_as_shares_of_their_scales():
    def rude(response):
        return {"rude": 4 if response == "yes" else 1}

    rude.metrics = [Metric("rude", 1, 5, higher_is_better=False)]
    others = {"right": right, "rude": rude, "length": lambda response: len(response)}
    runs = run("no", (), **others), run("yes", range(SIZE), **others)
    ranking = compare(*runs, rank=True)
    assert [(r.name, r.quality.value) for r in ranking.runs] == [("yes", 0.625), ("no", 0.5)]
    assert ranking.warnings == ["Quality leaves out what declares no scale or direction: length."]
    assert column(compare(*runs, rank=True, metric="rude"), "name") == ["no", "yes"]
    for metric, message in (("rudeness", "no metric named"), ("cost", "ranked by quality")):
        with pytest.raises(InputError, match=message):
            compare(*runs, rank=True, metric=metric)


def test_a_number_with_no_direction_must_be_named():
    runs = [run(str(n), range(n), length=lambda response: len(response)) for n in (1, 9)]
    with pytest.raises(InputError, match=r"name the one to rank by\. There are: length"):
        compare(runs, rank=True)
    assert column(compare(runs, rank=True, metric="length"), "name") == ["9", "1"]


def test_the_command_writes_each_format(gradewell):
    run("<b>|cheap", range(10), cost=0.001)
    run("good", range(SIZE))
    names = "<b>|cheap", "good"
    done = gradewell("compare", "--rank", *names, "-o", "r.html", "-o", "r.md", "-o", "r.json")
    assert "good is clearly the best." in done.out
    assert "unknown" in done.out
    printed = gradewell("compare", "--rank", *names, "--json").json
    assert printed == json.loads(Path("r.json").read_text("utf-8"))
    assert [each["cost_per_1000_rows"] for each in printed["runs"]] == pytest.approx([None, 1])
    assert "| 2 | ` <b>\\|cheap ` |" in Path("r.md").read_text("utf-8")
    assert "<title>&lt;b&gt;|cheap</title>" in Path("r.html").read_text("utf-8")
