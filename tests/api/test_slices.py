import json
from pathlib import Path

import pandas as pd
import pytest

from gradewell import InputError, Metric, compare, evaluate
from gradewell._api.gating import gate_run
from gradewell._api.result import RunFinder
from gradewell._reports.browsing.choosing import RowFilter, filtered_rows
from gradewell._reports.browsing.slices import slices_of

pytestmark = pytest.mark.filterwarnings("ignore::gradewell.GradewellWarning")


def grade(given):
    return given if given is not None else 1 / 0


grade.metric = Metric("grade", 1, 5, threshold=3)


def rows_of(billing, shipping):
    """The topics take turns, so a slice's rows have other numbers than in the run."""
    pairs = enumerate(zip(shipping, billing, strict=True))
    return [
        {"query": f"{topic} {n}", "topic": topic, "given": score}
        for n, scores in pairs
        for topic, score in zip(("shipping", "billing"), scores, strict=True)
    ]


def run(rows, **options):
    return evaluate(data=rows, evaluators={"grade": grade}, **options)


def queries(result):
    return [row["inputs.query"] for row in result["rows"]]


GOOD = rows_of([5] * 12, [5] * 12)


def test_where_picks_rows_before_the_limit_and_a_frame_keeps_its_index():
    frame = pd.DataFrame(GOOD, index=range(100, 124))
    result = run(frame, where="topic=billing", limit=2)
    assert queries(result) == ["billing 0", "billing 1"]
    assert list(result.to_pandas().index) == [101, 103]
    with pytest.raises(InputError, match='where takes a text such as "topic=billing"'):
        run(GOOD, where={"topic": "billing"})


def test_resume_keeps_where(write_rows):
    rows = [{"query": t, "response": t, "ground_truth": "a"} for t in "abab"]
    first = evaluate(data=write_rows(rows), evaluators={"f1": "f1_score"}, where="query=a")
    again = evaluate(resume=first.run_id, gates="f1<=0.5")
    assert queries(again) == ["a", "a"]
    assert [(each.gate, each.passed) for each in again.gates] == [("f1<=0.5", False)]


def test_an_earlier_runs_outputs_stay_with_the_rows_that_are_picked():
    rows = [*GOOD, {"query": "old", "skip": True}]
    earlier = evaluate(data=rows, target=lambda query: {"response": query}, where="skip!=true")
    same = {"same": lambda query, response: query == response}
    result = evaluate(data=earlier, evaluators=same, where="topic=billing", sample=5)
    assert (len(result["rows"]), result["metrics"]["same.output"]) == (5, 1)
    assert result["run"]["spec"]["data"]["where"] == ["skip!=true", "topic=billing"]


def test_only_the_rows_that_where_leaves_out_are_excused():
    baseline = run(GOOD)
    [gate] = run(GOOD, where="topic=billing", baseline=baseline).gates
    assert gate.passed
    assert "Its --where left out 12 rows of the baseline." in gate.detail
    [gate] = run(GOOD, where="topic=billing", sample=5, baseline=baseline).gates
    assert gate.passed
    assert "Its --where and --sample left out 19 rows" in gate.detail
    [gate] = run(GOOD[:-1], where="topic=billing", baseline=baseline).gates
    assert not gate.passed
    assert "lacks 1 of the baseline's 24 rows" in gate.detail

    no_topics = run([{"query": row["query"], "given": 5} for row in GOOD])
    assert not run(GOOD, where="topic=billing", baseline=no_topics).gates[0].passed


@pytest.mark.parametrize("asked", [{"query": "the same"}, {}])
def test_a_picked_row_is_paired_with_its_own_topics(asked):
    rows = [asked | {"topic": r["topic"], "given": r["given"]} for r in rows_of([5] * 3, [1] * 3)]
    comparison = compare(run(rows), run(rows, where="topic=billing"))
    assert comparison.pairing.pairs == [(1, 0), (3, 1), (5, 2)]


@pytest.mark.parametrize("form", [lambda result: result, lambda r: json.loads(json.dumps(r))])
def test_every_kind_of_gate_holds_in_a_slice_or_fails_there(form):
    baseline = form(run(GOOD))
    result = form(run(rows_of([2] * 10 + [1, None], [5] * 12)))
    rules = ["grade>=4", "grade.pass_rate>=90%", "errors<=5%", "grade.binary_aggregate>=0.9"]
    rules += ["no-regression", "no-regression grade within 2"]
    for topic, passes in (("shipping", True), ("billing", False)):
        gates = [f"{rule} where topic={topic}" for rule in rules]
        found = gate_run(result, gates, baseline, None).results
        assert [(each.gate, each.passed) for each in found] == [(each, passes) for each in gates]
    assert "grade is 1.91 on 11 rows" in found[0].detail
    assert found[2].detail == "1 of 12 rows (8%) had an error."
    worst = [(found[n].worst_rows[0].position, found[n].worst_rows[0].query) for n in (0, 2, 4)]
    assert worst == [(21, "billing 10"), (23, "billing 11"), (23, "billing 11")]


def test_a_slice_is_held_to_its_own_rows_of_the_baseline():
    gates = ["no-regression where topic=shipping", "no-regression where topic=billing"]
    baseline = run(GOOD)
    lacking = run(GOOD[:-1], gates=gates, baseline=baseline)
    assert [each.passed for each in lacking.gates] == [True, False]
    assert all(each.passed for each in run(GOOD, gates=gates, baseline=baseline, limit=9).gates)

    no_topics = run([{"query": row["query"], "given": 5} for row in GOOD])
    fallen = run(rows_of([1] * 12, [5] * 12), gates=gates, baseline=no_topics)
    assert [each.passed for each in fallen.gates] == [True, False]


def test_a_classifiers_figures_and_the_targets_cost_are_a_slices_own():
    def app(query, topic):
        cost = 0.5 if topic == "billing" else 0.1
        return {"response": "a" if topic == "billing" else query, "usage": {"cost": cost}}

    rows = [{"query": q, "ground_truth": q, "topic": t} for q in "ab" for t in ("billing", "other")]
    rules = ("kind.f1>=0.9", "cost<=0.2")
    gates = [f"{rule} where topic={topic}" for topic in ("billing", "other") for rule in rules]
    result = evaluate(data=rows, target=app, evaluators={"kind": "classification"}, gates=gates)
    assert [each.passed for each in result.gates] == [False, False, True, True]
    assert result.gates[0].detail == "kind.f1 is 33% on 2 rows."


def test_an_empty_slice_fails_and_an_unknown_column_is_refused():
    [gate] = run(GOOD, gates="errors<=0 where topic=biling").gates
    assert not gate.passed
    assert gate.detail.endswith('are: "shipping", "billing". Did you mean "billing"?')
    with pytest.raises(InputError, match='no column "team" for team!=a'):
        run(GOOD, gates="grade>=4 where topic=billing and team!=a")


def test_an_unreadable_row_counts_against_a_slice():
    [gate] = run(
        [*GOOD, "broken"], skip_bad_rows=True, gates="grade>=4.9 where topic=billing"
    ).gates
    assert not gate.passed
    assert gate.detail.startswith("1 row went unscored; at the worst it is 4.69.")


def test_a_nested_value_slices_a_summary_as_it_does_a_gate():
    rows = [{"given": n, "meta": {"big": n > 2}} for n in (1, 2, 4, 5)]
    result = run(rows, gates="grade>=4.5 where meta.big=true")
    assert result.gates[0].detail == "grade is 4.50 on 2 rows."
    assert slices_of(RunFinder(None).find(result), "meta.big")["true"].measured[0][1].value == 4.5


INLINE = """
data:
  - {query: Norway, response: no, ground_truth: 1.10, 2024: 2024-06-01, n: 3, ok: True}
  - {query: old, response: a, ground_truth: a, n: 1.5, ok: true}
  - query: list
    response: 007
    ground_truth: [1e3, 2]
    assert: [{type: equals, value: 0.50}]
evaluators: [f1_score]
"""


def test_inline_rows_stay_as_typed_and_their_run_resumes():
    Path("eval.yaml").write_text(INLINE)
    result = evaluate(config="eval.yaml")
    with RunFinder(None) as finder:
        stored = finder.find(result.run_id)
        first, second, third = stored.data()
    assert stored.spec.data.label == "eval.yaml"
    assert list(first.values()) == ["Norway", "no", "1.10", "2024-06-01", 3, "True"]
    assert (second["n"], second["ok"]) == (1.5, True)
    assert list(third.values())[1:] == ["007", ["1e3", 2], [{"type": "equals", "value": "0.50"}]]
    assert evaluate(resume=result.run_id)["rows"] == result["rows"]


def test_the_command_line_picks_inline_rows_and_says_so(gradewell):
    Path("eval.yaml").write_text(INLINE.replace("f1_score", "assertions"))
    gate = "assertions>=1 where assert[*].type=equals"
    done = gradewell(
        "run", "eval.yaml", "--where", "query=list", "--gate", gate, "--output", "out.md"
    )
    assert done.code == 1
    assert "1 row of eval.yaml where query=list" in done.out
    assert "1 row where query=list." in Path("out.md").read_text()


def test_an_argument_overrides_the_file_even_at_its_default():
    options = "repeats: 2\ncache: false\nlimit: 1\nwhere: query!=old\ngates: [errors<=0]"
    Path("eval.yaml").write_text(INLINE + options)
    result = evaluate(
        config="eval.yaml", repeats=1, cache=True, sample=2, where="query!=x", gates="f1_score>=0.5"
    )
    assert queries(result) == ["Norway", "list"]
    assert [(g.gate, g.passed) for g in result.gates] == [
        ("errors<=0", True),
        ("f1_score>=0.5", False),
    ]
    with RunFinder(None) as finder:
        assert finder.find(result.run_id).spec.limits.cache is True


def test_a_slice_of_a_list_has_the_rows_that_its_condition_picks():
    cells = [["a", "b", "a"], "a", '["b"]', [], None]
    rows = [{"query": str(n), "tags": tags, "given": n} for n, tags in enumerate(cells, 1)]
    with RunFinder(None) as finder:
        found = finder.find(run(rows))
        slices = slices_of(found, "tags")
        shown = filtered_rows(found, RowFilter(group=("tags", "b"), order="data"))
    means = {name: each.measured[0][1].value for name, each in slices.items()}
    assert means == {"a": 1.5, "b": 2, "(missing)": 4.5}
    assert shown.tolist() == [0, 2]
    assert queries(run(rows, where="tags=b")) == ["1", "3"]
