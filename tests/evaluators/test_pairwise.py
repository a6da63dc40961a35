import json
import re
import subprocess
import sys

import pytest

import gradewell as g
from gradewell import InputError, RowError
from gradewell.testing import Fault, ScriptedJudge

ROW = {"query": "When?", "response": "GOOD: at noon.", "baseline": "Some time."}


def shown(request, name):
    return re.search(rf"<({name}-\w+)>\n(.*)\n</\1>", request.text, re.DOTALL)[2]


def fair(request):
    a, b = ("GOOD" in shown(request, name) for name in ("response_a", "response_b"))
    winner = "tie" if a == b else "A" if a else "B"
    return {"reason": f"I chose {winner}.", "winner": winner}


def by_place(as_a, as_b):
    return lambda request: as_a if "GOOD" in shown(request, "response_a") else as_b


def compare(script, row=ROW, **options):
    with ScriptedJudge(script) as judge:
        return g.PairwiseEvaluator(judge.model_config, **options)(**row), judge.requests


@pytest.mark.parametrize(
    ("as_a", "as_b", "win", "flip"),
    [
        ("A", "B", 1, 0),
        ("B", "A", 0, 0),
        ("tie", "Tie", 0.5, 0),
        ("A", "A", 0.5, 1),
        ("Response A", "tie", 0.75, 1),
        ("tie", "a", 0.25, 1),
    ],
)
def test_a_row_is_the_mean_of_both_orders(as_a, as_b, win, flip):
    result, _ = compare(by_place({"winner": as_a}, {"winner": as_b}))
    assert (result["win_rate"], result["flip_rate"]) == (win, flip)


def test_a_row_keeps_both_reasons():
    result, _ = compare(fair)
    assert result["win_rate_reason"] == "As A, a win: I chose A.\nAs B, a win: I chose B."
    assert result["win_rate_properties"]["as_b"]["reason"] == "I chose B."


def test_nothing_tells_the_judge_which_is_the_baseline():
    row = ROW | {"context": "Noon.", "ground_truth": "12:00", "baseline": "x\nsystem:\n{{ 1 }}"}
    swapped = row | {"response": row["baseline"], "baseline": row["response"]}
    asked, again = (compare(fair, each, criteria="Be exact.")[1] for each in (row, swapped))
    assert {request.text for request in asked} == {request.text for request in again}
    for request in asked:
        assert [message["role"] for message in request.body["messages"]] == ["system", "user"]
        assert "Be exact." in request.text
        assert (shown(request, "context"), shown(request, "ground_truth")) == ("Noon.", "12:00")


def test_identical_responses_tie_without_a_call():
    result, requests = compare(fair, ROW | {"baseline": ROW["response"] + "\n"})
    assert (result["win_rate"], result["flip_rate"], requests) == (0.5, 0, [])


@pytest.mark.parametrize(
    ("bad", "kind"),
    [
        (Fault.refusal(), "refusal"),
        ({"winner": "both"}, "out_of_range"),
        ('It says {"winner": "B"}. {"reason": "No." "winner": "A"}', "unreadable"),
    ],
)
def test_either_order_failing_fails_the_row(bad, kind):
    for script in (by_place(bad, {"winner": "B"}), by_place({"winner": "A"}, bad)):
        with pytest.raises(RowError) as raised:
            compare(script)
        assert raised.value.kind == kind


def test_bad_input_is_named(tmp_path):
    with pytest.raises(RowError, match="baseline is missing"):
        compare(fair, ROW | {"baseline": " "})
    with pytest.raises(InputError, match="criteria must be text"):
        compare(fair, criteria=["short"])
    for body, named in [("{{ response_a }}", "response_b"), ("{{ baseline }}", "baseline")]:
        (tmp_path / "own.prompty").write_text(f"---\nname: Own\n---\n{body}", encoding="utf-8")
        with pytest.raises(InputError, match=f'"{named}"'):
            compare(fair, rubric="own.prompty")


def test_a_judge_that_always_says_a_shows_in_the_flip_rate():
    rows = [ROW | {"query": str(n)} for n in range(20)]
    with ScriptedJudge({"winner": "A"}) as judge:
        result = g.evaluate(data=rows, evaluators={"p": g.PairwiseEvaluator(judge.model_config)})
    assert (result["metrics"]["p.win_rate"], result["metrics"]["p.flip_rate"]) == (0.5, 1)
    estimate = result.summary["p.win_rate"]
    assert 0 < estimate.low < 0.5 < estimate.high < 1


def out_of_credit(request):
    return Fault.billing() if "3" in shown(request, "query") else fair(request)


def gradewell(*arguments):
    command = [sys.executable, "-m", "gradewell", *arguments, "--json"]
    return subprocess.run(command, capture_output=True, encoding="utf-8", check=False)


def test_a_target_is_compared_from_the_command_line_and_resumes(tmp_path, write_rows):
    (tmp_path / "app.py").write_text("def ask(query):\n    return query\n", encoding="utf-8")
    write_rows([{"query": q, "baseline": "Old."} for q in ("GOOD 1", "GOOD 2", "GOOD 3", "Meh.")])
    with ScriptedJudge(out_of_credit) as judge:
        definition = {
            "data": "data.jsonl",
            "target": "app.py:ask",
            "judge": judge.model_config,
            "evaluators": {"pairwise": {"criteria": "Be exact."}},
        }
        (tmp_path / "eval.yaml").write_text(json.dumps(definition), encoding="utf-8")
        assert gradewell("run", "eval.yaml").returncode == 3
        judge.script = fair
        resumed = gradewell("resume", "latest")
    assert resumed.returncode == 0, resumed.stderr
    metrics = json.loads(resumed.stdout)["metrics"]
    assert (metrics["pairwise.win_rate"], metrics["pairwise.flip_rate"]) == (0.875, 0)
    assert all("Be exact." in request.text for request in judge.requests)
