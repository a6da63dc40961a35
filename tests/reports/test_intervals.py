import io
import subprocess
import sys

import msgspec
import pytest
from rich.console import Console
from scipy import stats

from gradewell import evaluate
from gradewell._cli.views.run import print_slices
from gradewell._core.errors import InputError
from gradewell._reports.browsing.slices import slices_of
from gradewell._reports.run import StoredRun
from gradewell._store import Store

KEY = "check.ok"


def check(*, ok):
    return {"ok": ok}


def run(rows, **options):
    return evaluate(data=rows, evaluators={"check": check}, store="store", **options)


def sliced(rows, column, **options):
    run_id = run(rows, **options)["run_id"]
    with Store("store") as store:
        return slices_of(StoredRun(store, store.runs.find(run_id)), column)


def estimates_of(slices):
    return {name: {m.key: each for m, each in one.measured} for name, one in slices.items()}


def test_repeats_are_not_further_rows():
    found = run([{"ok": True}] * 20, repeats=3).summary[KEY]
    wilson = stats.binomtest(20, 20).proportion_ci(method="wilson")
    assert (found.n, found.low, found.high) == pytest.approx((20, *wilson))


def test_rows_of_one_user_count_as_one():
    rows = [{"ok": user < 8, "User ID": user} for user in range(10)] * 10
    found = run(rows, cluster_by="user_id").summary[KEY]
    assert (found.value, found.n, found.method) == (0.8, 100, "wilson, clustered")
    assert found.low == pytest.approx(stats.binomtest(8, 10).proportion_ci(method="wilson").low)


def test_rows_without_a_cluster_stand_alone():
    rows = [{"ok": True, "user": user} for user in ("a", None, None, "", "")]
    assert run(rows, cluster_by="user").summary[KEY] == run(rows).summary[KEY]


def test_a_slice_is_the_summary_of_its_rows():
    rows = [{"ok": i % 4 > 0, "Topic": "ab"[i % 2], "user": i // 6} for i in range(40)]
    found = estimates_of(sliced(rows, "topic", cluster_by="user"))
    assert found["a"] == run(rows[::2], cluster_by="user").summary
    assert msgspec.to_builtins(found)["b"][KEY]["value"] == 1


def test_slices_are_in_order_with_missing_values_apart():
    values = [None, "b", 10, "", "(missing)", 9, "A", 0]
    slices = sliced([{"ok": True, "topic": value} for value in values], "topic")
    assert list(slices) == ["0", "9", "10", "(missing)", "A", "b", "((missing))"]
    assert estimates_of(slices)["((missing))"][KEY].n == 2


@pytest.mark.parametrize(("column", "message"), [("id", "more than 200"), ("x", "no column")])
def test_a_column_that_cannot_slice_is_refused(column, message):
    with pytest.raises(InputError, match=message):
        sliced([{"ok": True, "id": i} for i in range(201)], column)


def test_slices_on_the_terminal():
    out = Console(file=io.StringIO(), width=120, markup=False)
    print_slices(out, "topic", sliced([{"ok": True, "topic": "[red]a"}] * 20, "topic"))
    assert "check.ok [red]a 100% 84% to 100% 20 of 20" in " ".join(out.file.getvalue().split())


def test_intervals_of_text_metrics_need_no_heavy_import():
    code = (
        "import sys, gradewell as g\n"
        "rows = [{'response': 'a b', 'ground_truth': t} for t in ('a', 'b c')]\n"
        "g.evaluate(data=rows, evaluators={'f1': g.F1ScoreEvaluator()}).summary\n"
        "assert not {'numpy', 'scipy'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
