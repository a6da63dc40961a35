import json
from pathlib import Path

import pytest

from gradewell import F1ScoreEvaluator, RougeScoreEvaluator, evaluate
from gradewell.testing import Fault, ScriptedJudge

EXAMPLE = Path(__file__).parents[2] / "examples" / "support_bot" / "eval.yaml"


def test_the_summary_shows_each_metric_once_with_its_counts(gradewell, answers, judge):
    done = gradewell(
        "run", answers, "-e", "rouge", "-e", "coherence", "--judge", "m", "--judge-url", judge.url
    )
    assert done.code == 0
    lines = {line.split()[0]: line.split() for line in done.out.splitlines()[4:10]}
    assert lines["rouge"][1] == "0.500"
    assert "rouge_recall" in lines
    assert lines["coherence"][1] == "4.00"
    assert lines["coherence"][-3:] == ["3", "of", "3"]
    assert "gpt_" not in done.out


def test_the_command_line_and_python_give_the_same_result(gradewell, answers):
    done = gradewell("run", answers, "-e", "f1_score", "-e", "rouge", "--json", "-o", "out.json")
    result = evaluate(
        data=answers, evaluators={"f1_score": F1ScoreEvaluator(), "rouge": RougeScoreEvaluator()}
    )
    assert list(done.json) == ["run_id", "status", "metrics", "summary"]
    assert done.json["metrics"] == result["metrics"]
    assert done.json["summary"]["f1_score.f1_score"]["n"] == 3
    assert json.loads(Path("out.json").read_text("utf-8"))["rows"] == result["rows"]


def test_the_example_runs_with_no_key(gradewell):
    baseline, metrics = (run["metrics"] for run in gradewell("run", EXAMPLE, "--json").json)
    assert baseline["f1_score.f1_score"] < metrics["f1_score.f1_score"] < 0.9
    assert metrics["length.words"] > 5


def test_the_extractor_example_says_which_field_got_better(gradewell):
    done = gradewell("run", EXAMPLE.parents[1] / "extractor" / "eval.yaml", "--json")
    for key, right in [
        ("json_match.json_match", [1, 10]),
        ("json_match.total.amount_correct", [2, 11]),
        ("json_match.number_correct", [11, 11]),
        ("json_schema.json_schema", [11, 10]),
    ]:
        assert [round(12 * run["metrics"][key]) for run in done.json] == right


def test_a_target_and_an_evaluator_from_files_may_print_without_spoiling_the_json(
    gradewell, write_rows
):
    Path("my_app.py").write_text(
        "print('loading')\n"
        "def ask(query):\n    print('asked')\n    return {'text': query.upper()}\n"
        "class Shouts:\n    def __call__(self, *, response):\n        return response.isupper()\n"
    )
    data = write_rows([{"prompt": "hello"}])
    done = gradewell(
        *("run", data, "--target", "my_app.py:ask", "-e", "loud=my_app.py:Shouts", "--json"),
        *("--map", "query=prompt", "--map", "response=text"),
    )
    assert done.json["metrics"] == {"loud.output": 1.0}


def test_a_file_has_paths_relative_to_itself_and_flags_override_it(gradewell, write_rows, judge):
    Path("suite").mkdir()
    write_rows([{"q": "Why?", "response": "a b c", "truth": "c b a"}] * 3, "suite/rows.jsonl")
    Path("suite/eval.yaml").write_text(
        f"data: rows.jsonl\njudge: m\njudge_url: {judge.url}\nmap: {{query: q}}\nlimit: 3\n"
        "evaluators:\n"
        "  relevance: {threshold: 5}\n"
        "  unigrams: {use: rouge, rouge_type: rouge1, map: {ground_truth: truth}}\n"
    )
    done = gradewell("run", "suite/eval.yaml", "--limit", 2, "--json")
    assert done.json["metrics"]["unigrams.rouge"] == 1
    assert done.json["summary"]["relevance.relevance"]["n"] == 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("evaluators: [f1_score]", "data"),
        ("data: data.jsonl\nevaluator: [f1_score]", 'Did you mean "evaluators"'),
        ("data: data.jsonl\nevaluators: {f1_score: {treshold: 1}}", 'Did you mean "threshold"'),
        ("data: data.jsonl\nevaluators: {bleu: {threshold: 4}}", "evaluators.bleu: The threshold"),
        ("data: data.jsonl\nevaluators: [bleu]\nconcurrency: many", "concurrency"),
        ("data: data.jsonl\nevaluators: {x: nowhere.py:f}", "There is no file"),
        ("data: [", "line 1"),
    ],
)
def test_a_wrong_file_is_refused_by_field(gradewell, answers, text, message):
    Path("eval.yaml").write_text(text)
    done = gradewell("run", "eval.yaml")
    assert done.code == 2
    assert message in done.err


def test_rows_pasted_into_one_column_of_a_spreadsheet_are_named_so(gradewell, tmp_path):
    (data := tmp_path / "rows.csv").write_text('"response,Expected"\n"a,a"\n')
    done = gradewell("run", data, "-e", "f1_score", "--map", "ground_truth=Expected")
    assert done.code == 2
    assert 'All of it is in one column, "response,Expected"' in done.err


def test_a_missing_column_names_the_cure_before_any_call(gradewell, write_rows, judge):
    data = write_rows([{"question": "?", "response": "a", "expected": "a"}])
    done = gradewell(
        "run", data, "-e", "fluency", "-e", "f1_score", "--judge", "m", "--judge-url", judge.url
    )
    assert done.code == 2
    assert "Try --map ground_truth=expected" in done.err
    assert not judge.requests


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["-e", "blue"], 'Did you mean "bleu"'),
        (["-e", "fluency"], "No judge"),
        ([], "at least one evaluator"),
        (["-e", "bleu", "--map", "response"], '"="'),
        (["-e", "bleu", "--concurrency", "0"], "above zero"),
        (["-e", "bleu", "-o", "data.jsonl"], "the data itself"),
    ],
)
def test_bad_flags_exit_with_2(gradewell, answers, arguments, message):
    done = gradewell("run", answers, *arguments)
    assert (done.code, done.out) == (2, "")
    assert message in done.err


def test_an_evaluator_that_scored_no_row_exits_with_3_and_says_why(gradewell, answers):
    with ScriptedJudge(Fault.refusal()) as judge:
        done = gradewell("run", answers, "-e", "fluency", "--judge", "m", "--judge-url", judge.url)
    assert done.code == 3
    assert "SCORED NO ROW" in done.err
    assert "refusal" in done.err


def test_a_wrong_key_exits_with_3_and_is_not_shown(gradewell, answers, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-wrong-key")
    with ScriptedJudge(api_key="right") as judge:
        done = gradewell("run", answers, "-e", "fluency", "--judge", "m", "--judge-url", judge.url)
    assert done.code == 3
    assert "sk-wrong-key" not in done.out + done.err
    assert gradewell("runs", "--json").json[0]["status"] == "failed"


def test_two_models_give_two_runs_whose_outputs_can_be_scored_later(gradewell, answers):
    with ScriptedJudge(lambda request: f"At {request.body['model']}.") as server:
        models = ("--model", "nine", "--model", "ten", "--model-url", server.url)
        assert len(gradewell("run", answers, *models, "--json").json) == 2
        scores = [
            gradewell("run", f"run:{name}", "-e", "f1_score", "--json").json["metrics"]
            for name in ("nine", "ten")
        ]
        assert len(server.requests) == 6
    assert [each["f1_score.f1_score"] for each in scores] == pytest.approx([1.5 / 3, 1 / 3])
