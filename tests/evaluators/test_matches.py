import json

import pytest
from hypothesis import given, strategies as st

from gradewell import (
    AssertionsEvaluator,
    ExactMatchEvaluator,
    GradewellWarning,
    InputError,
    JsonMatchEvaluator,
    JsonSchemaEvaluator,
    NumberMatchEvaluator,
    RegexMatchEvaluator,
    RowError,
    evaluate,
)
from gradewell._text import patterns

SLOW, SLOW_ON = r"^(a|aa)+\1$", "a" * 80 + "!"


def score(evaluator, response, truth=None, **more):
    return evaluator(response=response, ground_truth=truth, **more)[evaluator.keyword]


@pytest.mark.parametrize(
    ("response", "truth", "expected"),
    [
        (" paris. ", "Paris", 1),
        ("東京。", "東京", 1),
        ("cafe\u0301", "CAFÉ!", 1),
        ("It is Paris", "Paris", 0),
        ("C", "C#", 0),
        ("5", "-5", 0),
        ("5", ".5", 0),
        ("3.1", "3.10", 0),
        ("42.", 42.0, 1),
        ("!", "?", 0),
        ("False", False, 1),
        ("0", 0, 1),
        ("", "Paris", 0),
        ("NYC", ["New York", "nyc"], 1),
        ("NYC", '["New York", "nyc"]', 1),
        ('["a"]', ["a", "b"], 0),
        ([{"role": "assistant", "content": "Paris"}], "Paris", 1),
    ],
)
def test_exact_match(response, truth, expected):
    assert score(ExactMatchEvaluator(), response, truth) == expected


@pytest.mark.parametrize(
    ("response", "right", "wrong"),
    [
        ("It costs $1,234.50.", 1234.5, 50),
        ("1.234,50 €", 1234.5, 1.234),
        ("3,5 kg", 3.5, 35),
        ("₹1,23,456", 123456, 456),
        ("1\u202f234\u202f567", 1234567, 567),
        ("1{,}000", 1000, 0),
        ("$-5", -5, 5),
        ("-$5", -5, 5),
        ("It is −5 °C", -5, 5),
        ("$(5.00)", -5, 5),
        ("five (5)", 5, -5),
        ("- 5", 5, -5),
        ("16-3=13", 13, -3),
        ("50%", 0.5, 5),
        ("50 percent", 50, 5),
        ("0.5", "50%", "5%"),
        ("0.5%", "0.5%", "50%"),
        ("3/4", 0.75, 4),
        ("1 1/2 cups", 1.5, 0.5),
        ("1½", 1.5, 5.5),
        (r"-\frac{3}{4}", -0.75, 4),
        ("1e3", 1000, 3),
        ("2.5 × 10^-3", 0.0025, 3),
        ("1.5 million", 1_500_000, 1.5),
        ("$5M", 5_000_000, 5),
        ("-€2.5k", -2500, -2.5),
        ("£3bn", "3 billion", 3),
        ("5m", 5, 5_000_000),
        ("18.", "18.00", 1),
        ("about .5", 0.5, 5),
        ("Well...5", 5, 0.5),
        ("答案是１８。", 18, 8),
        ("USD500", 500, 0),
        ("12 m^2 of CO2, says GPT-4.1 [3]", 12, 3),
        ("$7 on 2024-01-05 at 10:30", 7, 30),
        ("9 * 2 = 18\n#### 18\nThat took 2 steps", "3 + 15\n#### 18", 2),
        (r"\boxed{18} in 3 days", 18, 3),
        ("#### 1. Add\nWe get 18", 18, 1),
        ("0", 0, 1),
        ("0.3", 0.1 + 0.2, 0.31),
        ("12345678901234567891", 12345678901234567891, 12345678901234567890),
        ("7", [6, 7], "[6, 8]"),
    ],
)
def test_number_match_reads_the_final_number(response, right, wrong):
    match = NumberMatchEvaluator()
    assert (score(match, response, right), score(match, response, wrong)) == (1, 0)


@pytest.mark.parametrize(
    "response", ["", "twenty", "10-20", "$10–$20", "10%-20%", "20/0", "2^20", "1e99999", "2" * 9000]
)
def test_what_is_not_one_number_scores_0(response):
    assert score(NumberMatchEvaluator(), response, [10, 20, -20]) == 0


@given(st.decimals(-(10**12), 10**12, places=2), st.sampled_from(["{:,}", "${:,}.", "**{}** kg"]))
def test_a_number_matches_however_it_is_written(number, form):
    response = f"After 3 steps: {form.format(number)}"
    assert score(NumberMatchEvaluator(), response, str(number)) == 1
    assert score(NumberMatchEvaluator(), response, str(number + 1)) == 0


def test_tolerances_include_their_ends():
    near, share = NumberMatchEvaluator(tolerance=0.3), NumberMatchEvaluator(relative_tolerance=0.01)
    assert [score(near, each, 1) for each in ("1.3", "0.7", "1.31")] == [1, 1, 0]
    assert [score(share, each, -200) for each in ("-202", "-202.1")] == [1, 0]
    with pytest.raises(InputError, match="tolerance must be a number of 0 or more"):
        NumberMatchEvaluator(tolerance=-1)


@pytest.mark.parametrize("cls", [NumberMatchEvaluator, JsonMatchEvaluator])
def test_an_unreadable_truth_is_an_error(cls):
    with pytest.raises(RowError, match="ground_truth"):
        score(cls(), "1", "unknown")


@pytest.mark.parametrize("truth", [None, " "])
@pytest.mark.parametrize(
    "cls", [ExactMatchEvaluator, NumberMatchEvaluator, JsonMatchEvaluator, RegexMatchEvaluator]
)
def test_a_missing_truth_is_a_skip(cls, truth):
    with pytest.warns(GradewellWarning, match="ground_truth is missing"):
        assert score(cls(), "1", truth) is None


@pytest.mark.parametrize(
    ("response", "truth", "expected"),
    [
        ('Here:\n```json\n{"b": 2.0, "a": "```"}\n```\nDone.', '{"a": "```", "b": 2}', 1),
        ({"a": 1}, {"a": True}, 0),
        ('{"a": "1"}', {"a": 1}, 0),
        ("{}", {"a": None}, 0),
        ('{"a": 1', {"a": 1}, 0),
        ("false", False, 1),
        ("[]", [], 1),
        ("[1, 2]", [1, 2], 1),
        ("[2, 1]", [1, 2], 0),
        ("1", [1, 2], 0),
        ("[1]", [[1], [2]], 0),
        ('{"a": 3}', [{"a": 1}, {"a": 2}], 0),
        ('{"a": 2}', str(['{"a": 1}', '{"a": 2}']), 1),
        ("[2]", ["[1]", "[2]"], 1),
        ('[{"a": 1}, {"a": 2}]', ['{"a": 1}', '{"a": 2}'], 0),
        ('{"a": 2}', ['{"a": 1}', '{"a": 2}'], 1),
        ('[{"a": 2}]', [{"a": 1}, {"a": 2}], 0),
        ('[{"a": 1}, {"a": 2}]', [{"a": 1}, {"a": 2}], 1),
        ([{"role": "assistant", "content": '{"a": 1}'}], {"a": 1}, 1),
        ('{"role": "assistant", "content": "Hi"}', {"role": "assistant", "content": "Hi"}, 1),
    ],
)
def test_json_match(response, truth, expected):
    assert score(JsonMatchEvaluator(), response, truth) == expected


def test_a_list_can_be_declared_one_answer_or_several():
    assert score(JsonMatchEvaluator(alternatives="always"), "[1]", [[1], [2]]) == 1
    assert score(JsonMatchEvaluator(alternatives="never"), '{"a": 1}', [{"a": 1}]) == 0


@pytest.mark.parametrize("truth", [[{"a": 1}, {"a": 2}], '[{"a": 1}, {"a": 2}]', [{"a": 2}]])
def test_one_object_of_a_true_list_passes_only_if_declared_enough(truth):
    rows = [{"response": '{"a": 2}', "ground_truth": truth}]
    with pytest.warns(GradewellWarning, match="alternatives to always if any one is right"):
        result = evaluate(data=rows, evaluators={"j": "json_match"}, gates="json_match>=0.5")
    assert not result.gates[0].passed
    assert score(JsonMatchEvaluator(alternatives="always"), '{"a": 2}', truth) == 1


def test_a_run_says_which_field_fails():
    truth = {"error": "none", "to": {"city": "Oslo", "zip": 150}}
    wrong = {"error": "none", "to": {"city": "Bern"}, "note": 1}
    rows = [{"response": each, "ground_truth": truth} for each in (truth, wrong, "Sorry", truth)]
    result = evaluate(data=rows, evaluators={"j": "json_match"})
    names = ("json_match", "error_correct", "to.city_correct", "to.zip_correct")
    assert [result["metrics"][f"j.{name}"] for name in names] == [0.5, 0.75, 0.5, 0.5]
    assert result["rows"][1]["outputs.j.json_match_reason"] == (
        'to.city should be "Oslo", not "Bern"; to.zip is missing; note is not expected.'
    )


def test_a_field_can_be_gated():
    rows = [{"response": {"to": {"a": 1, "b": 0}}, "ground_truth": {"to": {"a": 1, "b": 2}}}]
    gates = ["j.to.a_correct>=0.9", "j.to.b_correct>=0.9", "j.to.c_correct>=0.9"]
    result = evaluate(data=rows, evaluators={"j": "json_match"}, gates=gates)
    assert [each.passed for each in result.gates] == [True, False, False]


def test_fields_without_end_are_refused():
    rows = [{"response": "{}", "ground_truth": {f"key{n}": 1}} for n in range(201)]
    with pytest.raises(InputError, match=r"row 201: .* Set field_scores to false"):
        evaluate(data=rows, evaluators={"j": "json_match"})
    assert "a_correct" not in JsonMatchEvaluator(field_scores=False)(
        response="{}", ground_truth={"a": 1}
    )


def test_json_schema():
    schema = {"type": "object", "properties": {"id": {"pattern": r"^A\d$"}}}
    fits = JsonSchemaEvaluator(schema)
    assert [score(fits, each) for each in ('```\n{"id": "A1"}\n```', "[]", "no")] == [1, 0, 0]
    assert "id: 'B1' does not match" in fits(response={"id": "B1"})["json_schema_reason"]
    assert score(JsonSchemaEvaluator([schema, {"type": "array"}]), "[]") == 1
    assert score(JsonSchemaEvaluator({"not": {"pattern": "a"}}), '"a"') == 0
    assert score(JsonSchemaEvaluator(), "[]", schema=json.dumps(schema)) == 0


@pytest.mark.parametrize(
    ("schema", "message"),
    [
        ({"type": "thing"}, "is no JSON Schema"),
        ({"$ref": "other.json"}, "nothing is fetched"),
        ({"pattern": "("}, "is no regular expression"),
        ("invoice.json", "must be a JSON object"),
    ],
)
def test_a_faulty_schema_is_refused(schema, message):
    with pytest.raises(InputError, match=message):
        JsonSchemaEvaluator(schema)


@pytest.mark.parametrize(
    ("given", "response", "truth", "expected"),
    [
        (r"\d{3}", "No. 123", None, 1),
        (["x", "(?i)y"], "Y", None, 1),
        ("x", "X", None, 0),
        ("Answer: {{ground_truth}}$", "Answer: 1+1", ["2", "1+1"], 1),
        ("Answer: {{ground_truth}}$", "Answer: 11", "1+1", 0),
        (None, "2", "[123]", 1),
        (None, "a, b", '["cat", "dog"]', 0),
    ],
)
def test_regex_match(given, response, truth, expected):
    assert score(RegexMatchEvaluator(given), response, truth) == expected


@pytest.mark.parametrize("pattern", ["(", "", "(a{999}){999}", "(" * 20 + "a" + ")+" * 20])
def test_a_faulty_or_huge_pattern_is_refused(pattern):
    with pytest.raises(InputError, match="attern"):
        RegexMatchEvaluator(pattern)


def test_a_pattern_that_runs_out_of_time_is_an_error(monkeypatch):
    monkeypatch.setattr(patterns, "SECONDS", 0.02)
    with pytest.raises(RowError, match=r"timeout: .* took over"):
        score(RegexMatchEvaluator(SLOW), SLOW_ON)
    with pytest.raises(RowError, match="timeout"):
        AssertionsEvaluator()(response=SLOW_ON, assertions=[{"type": "not-regex", "value": SLOW}])


@pytest.mark.parametrize(
    ("kind", "value", "holds", "fails"),
    [
        ("equals", "Paris", "Paris", "paris"),
        ("equals", 5, "5", "5.5"),
        ("equals", {"a": 1}, '{"a":1}', "a"),
        ("contains", "Paris", "In Paris.", "In paris."),
        ("contains", 0, "10", "11"),
        ("icontains", "Paris", "In PARIS.", "In Rome."),
        ("regex", r"\d+", "It is 5", "It is five"),
        ("is-json", None, "null", "```json\n{}\n```"),
        ("is-json", {"required": ["a"]}, '{"a": 1}', "{}"),
    ],
)
def test_each_assertion_and_its_negation(kind, value, holds, fails):
    found = [
        score(AssertionsEvaluator(), response, assertions=[{"type": name, "value": value}])
        for name in (kind, f"not-{kind}")
        for response in (holds, fails)
    ]
    assert found == [1, 0, 0, 1]


def test_a_target_neither_sees_nor_sets_the_assertions():
    checks = [{"type": "contains", "value": "Paris"}, {"type": "icontains", "value": "rome"}]
    rows = [{"query": "q", "assert": json.dumps(checks)}, {"query": "q", "assert": ""}]

    def app(**row):
        return {"response": f"Rome {row}", "assert": []}

    first, second = evaluate(data=rows, target=app, evaluators={"a": "assertions"})["rows"]
    assert first["outputs.a.assertions_reason"] == '1 of 2 failed: contains "Paris".'
    assert second["outputs.a.assertions_status"] == "skipped"


@pytest.mark.parametrize(
    ("check", "message"),
    [
        ({"type": "contain", "value": "a"}, "not 'contain'. Did you mean \"contains\""),
        ({"type": "regex", "value": "("}, "is no regular expression"),
        ({"type": "not-contains"}, "not-contains needs a value"),
        ({"type": "not-contains", "value": "{{secret}}"}, "is a template"),
        ({"type": "is-json", "transform": "output.a"}, "transform.* is not supported"),
        ({"type": "llm-rubric", "value": "Is polite"}, "llm-rubric needs a judge"),
        ("contains", "must be a JSON list"),
    ],
)
def test_a_faulty_assertion_is_refused_before_the_run(check, message):
    asked = []
    rows = [{"query": "q", "assert": [each]} for each in ({"type": "is-json"}, check)]
    with pytest.raises(InputError, match=f"a: row 2: .*{message}"):
        evaluate(
            data=rows, target=lambda query: asked.append(query), evaluators={"a": "assertions"}
        )
    assert not asked


def test_a_judge_decides_a_rubric_and_its_failure_passes_nothing():
    def judge(messages):
        asked = json.dumps(messages)
        verdict = {"reason": "So it reads.", "score": int("Is polite" in asked)}
        return "No idea" if "Is odd" in asked else json.dumps(verdict)

    checks = [("", "Is polite"), ("not-", "Is polite"), ("not-", "Is rude"), ("not-", "Is odd")]
    rows = [
        {"response": "Hello", "assert": [{"type": f"{prefix}llm-rubric", "value": value}]}
        for prefix, value in checks
    ]
    found = evaluate(data=rows, evaluators={"a": AssertionsEvaluator(judge)})["rows"]
    assert [row["outputs.a.assertions"] for row in found] == [1, 0, 1, None]
    assert found[1]["outputs.a.assertions_reason"] == (
        '1 of 1 failed: not-llm-rubric "Is polite" (So it reads.).'
    )
    assert found[3]["outputs.a.assertions_status"] == "error"
