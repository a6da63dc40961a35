import pytest
from msgspec import json

from gradewell import evaluate
from gradewell._api.library import add_dataset, add_dataset_apart
from gradewell._data.input_names import guess_roles
from gradewell._data.mapping import spelled
from gradewell._engine.definition import Definition, definition_of
from gradewell._prompts.yaml_text import parse_yaml, yaml_of
from gradewell._server.portal.new.rows import Data, spread_rows
from gradewell._server.portal.new.wiring import Wiring
from gradewell._store import Store


@pytest.mark.parametrize(
    ("columns", "has_responses", "expected"),
    [
        (
            ["Question ID", "QUESTION", "Expected answer", "Answer", "Reference document"],
            True,
            {
                "query": "QUESTION",
                "response": "Answer",
                "ground_truth": "Expected answer",
                "context": "Reference document",
            },
        ),
        (
            ["input_tokens", "userInput", "answer", "response", "source"],
            True,
            {"query": "userInput", "response": "response", "ground_truth": "answer"},
        ),
        (["question", "answer"], True, {"query": "question", "response": "answer"}),
        (
            ["question", "answer", "response"],
            False,
            {"query": "question", "ground_truth": "answer"},
        ),
        (["system prompt", "notes"], True, {}),
    ],
)
def test_columns_are_guessed_by_name(columns, has_responses, expected):
    assert guess_roles(columns, has_responses=has_responses) == expected


@pytest.mark.parametrize("name", ["a b", "a.b", "${data.a}", " a ", 'a"\n{', "a[0]"])
def test_a_column_of_any_name_can_be_mapped(name):
    rows = [{"a": {"b": "other"}, name: "red fox", "response": "red fox"}]
    mapping = {"default": {"column_mapping": {"ground_truth": spelled("data", name)}}}
    result = evaluate(data=rows, evaluators={"f1_score": "f1_score"}, evaluator_config=mapping)
    assert result["metrics"]["f1_score.f1_score"] == 1


def test_a_written_definition_reads_back_the_same():
    texts = [
        "1e3",
        "no",
        "0o7",
        "~",
        "a: b",
        " two\nlines \n",
        "tab\t\x85\u2028",
        "é",
        "2026-01-01",
    ]
    tags = {text: text for text in texts}
    definition = Definition("dataset:a@1", {"f1_score": {"threshold": 1e-7}}, tags=tags)
    written = yaml_of(json.decode(json.encode(definition)))
    assert definition_of(parse_yaml(written, origin="x"), "x") == definition


def test_other_rows_under_a_taken_name_become_another_dataset():
    with Store() as store:
        added = [add_dataset_apart(store, "a", [{"n": n}], None).reference for n in (1, 2, 1, 3, 2)]
    assert added == ["a@1", "a-2@1", "a@1", "a-3@1", "a-2@1"]


@pytest.mark.parametrize("total", [1, 99, 100, 101, 5000])
def test_a_sample_spans_the_dataset_and_repeats_no_row(total):
    with Store() as store:
        version, _ = add_dataset(store, "a", [{"n": n} for n in range(total)], None)
        positions = [row["n"] for row in spread_rows(store, version)]
    assert len(set(positions)) == len(positions) == min(total, 100)
    assert positions[-1] >= 0.95 * (total - 1)


@pytest.mark.parametrize("name", ["expected_tool_calls", "retrieval_ground_truth"])
def test_a_target_is_not_guessed_to_supply_what_it_is_checked_against(name):
    wiring = Wiring(Data("rows", 1, [name], [{name: []}]), {}, ["response", name], True)
    assert wiring.wire("metrics", name).source == spelled("data", name)
