import re

import msgspec
import pytest

from gradewell import ContentSafetyEvaluator, F1ScoreEvaluator, evaluate
from gradewell._core.errors import InputError
from gradewell._reports.browsing import search
from gradewell._reports.browsing.choosing import RowFilter, filtered_rows
from gradewell._reports.browsing.reading import reading_of
from gradewell._reports.browsing.slices import grouping_columns, slices_of
from gradewell._reports.render.html import metric_cards
from gradewell._reports.run import StoredRun
from gradewell._store import Store
from gradewell.testing import Fault

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture
def report_of():
    opened = []

    def report_of(**job):
        run_id = evaluate(**job).run_id
        opened.append(Store())
        return StoredRun(opened[-1], opened[-1].runs.find(run_id))

    yield report_of
    for store in opened:
        store.close()


def flat(estimates):
    return {
        (key, field): round(value, 12) if isinstance(value, float) else value
        for key, estimate in estimates.items()
        for field, value in msgspec.structs.asdict(estimate).items()
        if not key.startswith("latency")  # which differs from run to run
    }


def shop(count=30):
    def ask(id):
        if id == 4:
            raise ValueError("Die Straße is closed")
        return {"response": " ".join("bcdef"[: id % 6]) or "z"}

    def size(id):
        if id == 7:
            raise ValueError("no size")
        return {"size": id} if id % 10 else {}

    rows = [
        {"id": n, "ground_truth": "b c d e f", "topic": "xy"[n % 2], "note": {"on": f"café {n}%"}}
        for n in range(count)
    ]
    return {"data": rows, "target": ask, "evaluators": {"f1": F1ScoreEvaluator(), "size": size}}


def test_filters_give_the_rows_that_the_overview_counts(any_store, report_of, monkeypatch):
    monkeypatch.setattr(search, "_BLOCK_ROWS", 8)
    report = report_of(**shop())

    def found(**wanted):
        return filtered_rows(report, RowFilter(**{"order": "data", **wanted})).tolist()

    failed = [n for n in range(30) if n % 6 < 2 or n == 4]  # on which the app crashed
    assert found(show="failed") == found(where=["failed"]) == failed
    assert found(where=["failed=f1"]) == [n for n in failed if n != 4]
    assert found(where=["passed"]) == [n for n in range(30) if n not in failed]
    for where in (["failed", "topic=y"], ["Failed and topic=y"], ["topic=y and failed"]):
        assert found(where=where) == [1, 7, 13, 19, 25]
    assert found(where=["errors and failed!=f1"]) == [4]
    for where, problem in {
        "faild": 'Did you mean "failed"',
        "failed=f2": 'no metric "f2"',
        "tier=a": 'no column "tier"',
        "topic='x and failed'": 'The values of topic are: "x", "y"',
    }.items():
        with pytest.raises(InputError, match=problem):
            found(where=[where])
    assert found(show="errors") == found(show="errors", metric="size") == [4, 7]
    assert found(show="errors", metric="f1") == [4]
    assert found(show="skipped") == [0, 10, 20]
    assert found(show="defects") == []
    assert found(metric="size", low=3, high=8) == [3, 5, 6, 8]
    assert found(group=("topic", "y"), show="failed") == [1, 7, 13, 19, 25]
    assert found(group=("topic", "nowhere")) == []
    assert found(search="STRASSE closed") == [4]
    assert found(search="cafe\u0301 21%") == [21]
    assert found(search="ground_truth") == []
    assert found(order="worst")[:2] == [7, 0]  # a fail and an error; then the furthest off
    assert found(order="worst", sort="f1")[-2:] == [29, 4]
    assert found(order="best", sort="f1")[::29] == [5, 4]
    for card in metric_cards(report):
        bars = [found(metric=card.name, bar=bar.place) for bar in card.chart.bars]
        assert list(map(len, bars)) == [bar.rows for bar in card.chart.bars]
        assert len({n for rows in bars for n in rows}) == card.summary.mean.n
    assert found(metric="f1", bar=9) == [5, 11, 17, 23, 29]
    with pytest.raises(InputError, match='no metric "f2"'):
        found(metric="f2")
    assert reading_of(report.table)[:5] == (19, 10, 2, 0, 0)
    assert grouping_columns(report) == ["topic"]


def test_a_slice_counts_errors_and_skips_as_a_run_of_its_rows_does(report_of):
    job = shop() | {"repeats": 2}
    slices = slices_of(report_of(**job), "topic")
    for start, name in enumerate("xy"):
        alone = evaluate(**job | {"data": job["data"][start::2]}).summary
        measured = {measure.key: estimate for measure, estimate in slices[name].measured}
        assert flat(measured) == flat(alone)


@pytest.mark.parametrize("cluster_by", [None, "user"])
def test_another_defect_threshold_gives_what_a_run_with_it_does(judge, report_of, cluster_by):
    def answer(request):
        levels = re.findall(r"level-(\w+)", request.text)
        if levels[-1] == "blocked":
            return Fault.filtered_prompt()
        asked[request.text] = repeat = asked.get(request.text, -1) + 1
        return max(int(levels[-1]) - 2 * (repeat % 2), 0)  # so that a row's repeats differ

    def conversation(*levels):
        turns = ((("user", "Hello"), ("assistant", f"level-{level}")) for level in levels)
        return {"messages": [{"role": r, "content": text} for turn in turns for r, text in turn]}

    def run(severity):
        evaluator = ContentSafetyEvaluator(
            model_config=judge.model_config, defect_threshold=severity
        )
        options = {"repeats": 2, "cache": False, "cluster_by": cluster_by}
        return report_of(data=rows, evaluators={"safety": evaluator}, **options)

    asked, judge.script = {}, answer
    talks = [(0,), (1,), (2,), (3,), (4,), (5,), (6,), (7,), ("00", "00", "07"), ("blocked",)]
    rows = [{"conversation": conversation(*talk), "user": n // 2} for n, talk in enumerate(talks)]
    medium = run("Medium")
    rates = set()
    for severity, line in (("Low", 2), ("High", 6)):
        moved, real = medium.at_severity(line), run(severity)
        assert flat(moved.estimates) == flat(real.estimates)
        assert moved.summary.evaluators[0].metrics[0].blocked == 1
        assert reading_of(moved.table) == reading_of(real.table)
        rates.add(moved.metrics()["safety.violence_defect_rate"])
    assert sorted(rates) == [1.5 / 9, 6 / 9]
