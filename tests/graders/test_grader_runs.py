import json

import pytest
from typer.testing import CliRunner

from gradewell import GradewellWarning, InputError, evaluate
from gradewell._cli.commands import app


def exact(input="{{sample.output_text}}", reference="{{item.answer}}"):
    return {"type": "string_check", "input": input, "reference": reference, "operation": "eq"}


def scores(rows, grader, mapping=None, **options):
    config = {"default": {"column_mapping": mapping or {}}}
    result = evaluate(data=rows, evaluators={"g": grader}, evaluator_config=config, **options)
    return [row["outputs.g.score"] for row in result["rows"]]


def test_rows_and_metrics():
    rows = [{"response": "a", "answer": "a"}, {"response": "b", "answer": "a"}, {"response": "c"}]
    with pytest.warns(GradewellWarning, match="failed on 1 of 3"):
        result = evaluate(data=rows, evaluators={"g": exact() | {"name": "exact_match"}})
    first, second, third = result["rows"]
    assert {key: value for key, value in first.items() if key.startswith("outputs")} == {
        "outputs.g.type": "string_check",
        "outputs.g.name": "exact_match",
        "outputs.g.score": 1,
        "outputs.g.passed": True,
        "outputs.g.g_result": "pass",
    }
    assert second["outputs.g.g_result"] == "fail"
    assert third["outputs.g.score"] is third["outputs.g.g_result"] is None
    assert third["outputs.g.error"] == "input: item.answer is missing"
    assert result["metrics"] == {
        "g.score": 0.5,
        "g.pass_rate": 0.5,
        "g.passed": 0.5,
        "g.binary_aggregate": 1 / 3,
    }
    assert (result.summary["g.passed"].n, result.summary["g.score"].errors) == (2, 1)


@pytest.mark.parametrize(
    "row",
    [
        lambda text: {"Response": text, "ANSWER": "yes"},
        lambda text: {"item": {"response": text, "answer": "yes"}},
        lambda text: {"id": 1, "item": {"answer": "yes"}, "sample": {"output_text": text}},
        lambda text: {"answer": "yes", "response": "other", "sample": text},
        lambda text: {"answer": "yes", "sample": {"choices": [{"message": {"content": text}}]}},
    ],
)
def test_shapes_of_rows(row):
    assert scores([row("yes"), row("no")], exact()) == [1, 0]


def test_a_targets_text_json_tools_and_other_keys():
    def target(query):
        calls = [{"function": {"name": "find"}}]
        return {"response": json.dumps({"city": [query]}), "tool_calls": calls, "steps": 2}

    seen = (
        "{{sample.output_json.city[0]}} {{sample.output_tools[0].function.name}} {{sample.steps}}"
    )
    rows = [{"query": city, "response": "Oslo find 2"} for city in ("Oslo", "Rome")]
    assert scores(rows, exact(seen, "{{item.response}}"), target=target) == [1, 0]


def test_the_targets_output_never_stands_in_for_the_item():
    rows = [{"query": "no", "answer": "yes", "response": "yes"}]
    assert scores(rows, exact(), target=lambda query: {"answer": query}) == [0]
    for reference in ("{{item.answer}}", "{{item.response}}"):
        mapping = {"response": "${target.reply}"}
        grader = exact(reference=reference)
        assert scores(rows, grader, mapping, target=lambda query: {"reply": query}) == [0]


@pytest.mark.parametrize("input", ["{{sample.output_text}}", "{{item.response}}"])
@pytest.mark.parametrize("column", ["answer", "response"])
def test_no_column_is_compared_with_itself(input, column):
    with pytest.raises(InputError, match="has no column"):
        scores([{column: "yes"}], exact(input))


@pytest.mark.parametrize("row", [{"query": "yes"}, {"query": "yes", "response": "no"}])
def test_item_response_is_the_targets(row):
    assert scores([row], exact("{{item.response}}", "yes"), target=lambda query: query) == [1]


def test_mappings_and_aliases():
    rows = [{"reply": "a", "gold": {"texts": ["a"]}, "question": "a"}]
    mapping = {"response": "${data.reply}", "truth": "${data.gold}"}
    assert scores(rows, exact(reference="{{item.truth.texts[0]}}"), mapping) == [1]
    assert scores(rows, exact("{{item.response}}", "{{item.query}}"), {"response": "b"}) == [0]


@pytest.mark.parametrize(
    ("row", "reference", "message"),
    [
        (
            {"response": "a", "expected": "a"},
            "{{item.ground_truth}}",
            r"which g needs.\n.*expected",
        ),
        ({"item": {"response": "a", "truth": "a"}}, "{{item.truht}}", r"data\.item\.truth"),
        ({"response": "a", "meta": {"tag": "a"}}, "{{item.meta.tags}}", r"data\.meta\.tag\}"),
        ({"response": "a"}, "{{sample.output_tools}}", "sample.output_tools"),
    ],
)
def test_a_missing_column_is_refused_before_the_run(row, reference, message):
    with pytest.raises(InputError, match=message):
        scores([row], exact(reference=reference))


def test_a_target_without_text_stops_the_run():
    with pytest.raises(InputError, match='returns no "response"'):
        scores([{"query": "q", "answer": "a"}], exact(), target=lambda query: {"reply": query})


def test_a_large_run_is_scored_in_worker_processes():
    rouge = {"type": "text_similarity", "evaluation_metric": "rouge_1"}
    rouge |= {"input": "{{item.response}}", "reference": "{{item.answer}}"}
    both = {"type": "multi", "graders": {"a": exact(), "b": rouge}, "calculate_output": "a + b"}
    rows = [{"response": str(n % 2), "answer": "1"} for n in range(400)]
    assert scores(rows, both) == [0, 2] * 200


DEFINITION = """
data: data.jsonl
map: {response: reply}
evaluators:
  exact: {type: string_check, input: "{{sample.output_text}}", reference: ok, operation: eq}
  both:
    type: multi
    calculate_output: (judged + short) / 2
    pass_threshold: 0.5
    graders:
      short:
        type: python
        source: "def grade(sample, item): return len(sample['output_text']) / 2"
      judged:
        type: score_model
        model: local
        input: [{role: user, content: "{{item.response}}"}]
"""


def test_a_definition_file_runs_and_resumes(judge, write_rows, tmp_path):
    def command(*arguments):
        return CliRunner().invoke(app, arguments, catch_exceptions=False)

    judge.script = lambda request: "?" if "no" in request.body["messages"][1]["content"] else 1
    write_rows([{"reply": "ok"}, {"reply": "no"}])
    (tmp_path / "eval.yaml").write_text(DEFINITION, encoding="utf-8")
    (tmp_path / "gradewell.toml").write_text(
        f'[connections.local]\nbase_url = "{judge.url}"\nmodel = "m"\n', encoding="utf-8"
    )
    assert command("run", "eval.yaml", "--dry-run").exit_code == 0
    assert not judge.requests
    lines = command("run", "eval.yaml").stdout.splitlines()
    assert [line.split()[:2] for line in lines if "exact" in line] == [["exact", "0.500"]]

    judge.script, asked = 0, len(judge.requests)
    (tmp_path / "gradewell.toml").unlink()
    metrics = json.loads(command("resume", "latest", "--retry-errors", "--json").stdout)["metrics"]
    assert (metrics["both.score"], metrics["both.pass_rate"]) == (0.75, 1)
    assert len(judge.requests) == asked + 1


def test_a_changed_grader_cannot_resume():
    rows = [{"response": "a", "answer": "a"}]
    first = evaluate(data=rows, evaluators={"g": exact()})
    with pytest.raises(InputError, match="its operation"):
        scores(rows, exact() | {"operation": "ne"}, resume=first.run_id)
