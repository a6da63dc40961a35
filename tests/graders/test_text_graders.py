import fnmatch

import pytest
from hypothesis import given, settings, strategies as st
from rapidfuzz import fuzz

import gradewell
from gradewell import AzureOpenAIGrader, InputError, RowError
from gradewell._prompts.item_template import ItemTemplate

PAIR = {"input": "{{item.a}}", "reference": "{{item.b}}"}
EXACT = {"type": "string_check", "operation": "eq", **PAIR}
FUZZY = {"type": "text_similarity", "evaluation_metric": "fuzzy_match", **PAIR}


def grader(definition, **changes):
    return AzureOpenAIGrader(grader_config=definition | changes)


def check(operation, reference="{{item.b}}", **more):
    return gradewell.AzureOpenAIStringCheckGrader(
        name="check", input="{{item.a}}", reference=reference, operation=operation, **more
    )


def multi(formula, **more):
    graders = {"same": EXACT, "near": FUZZY}
    return grader({"type": "multi", "graders": graders, "calculate_output": formula}, **more)


def test_a_call_gives_type_name_score_and_passed():
    expected = {"type": "string_check", "name": "check", "score": 1.0, "passed": True}
    assert check("eq")(a="x", b="x") == expected
    assert check("eq")(item={"a": "x", "b": "x"}) == expected
    assert check("eq", "{{sample.output_text}}")(a="x", sample={"output_text": "x"}) == expected
    assert check("eq", "{{sample.output_text}}")(a="x", response="x") == expected


@pytest.mark.parametrize(
    ("operation", "reference", "text", "passed"),
    [
        ("eq", "Paris", "paris", False),
        ("ne", "Paris", "paris", True),
        ("neq", "Paris", "Paris", False),
        ("like", "Paris", "It is Paris.", True),
        ("like", "Paris", "it is paris", False),
        ("ilike", "STRASSE", "die Straße", True),
        ("ilike", "STRA_E", "Straße", True),
        ("like", "Par*", "Paris\nFrance", True),
        ("like", "Par%", "In Paris", False),
        ("like", "P_r?s", "Paris", True),
        ("like", "a%a", "a", False),
        ("like", r"100\%", "1000 cats", False),
        ("like", r"100\%", "I am 100% sure", True),
        ("like", r"C:\dir*", r"C:\dir\file", True),
        ("like", "a.c%", "abc", False),
        ("like", "100%", "1000 cats", False),
        ("like", "5 %", "5 people", False),
        ("like", "up 5%*", "up 5% today", True),
        ("like", "up 5%*", "up 50 today", False),
        ("like", "%2024%", "In 2024, it rose.", True),
    ],
)
def test_string_operations(operation, reference, text, passed):
    assert check(operation, reference)(a=text)["passed"] is passed


def test_wildcards_in_data_are_literal_unless_asked_for():
    assert not check("like")(a="500 cats", b="50%")["passed"]
    assert check("like", pattern_from_data=True)(a="500 cats", b="50*")["passed"]
    assert not check("like", pattern_from_data=True)(a="500 cats", b="50%")["passed"]
    assert check("like", "{{item.b}}*!")(a="50% off!", b="50%")["passed"]


def test_a_percent_sign_after_a_field_is_no_wildcard():
    share = check("like", "{{item.b}}%")
    assert not share(a="50 people", b=5)["passed"]
    assert share(a="About 5% of them", b=5)["passed"]
    assert check("ilike", "%{{item.b}}%")(a="In PARIS, France", b="Paris")["passed"]


@pytest.mark.parametrize("pattern", ["%", "**", "%*", ""])
def test_a_pattern_that_matches_everything_is_refused(pattern):
    with pytest.raises(InputError, match="matches every text"):
        check("like", pattern)
    with pytest.raises(RowError, match="matches every text" if pattern else "empty"):
        check("ilike", pattern_from_data=True)(a="anything", b=pattern)


@settings(max_examples=300)
@given(
    st.text("ab*?", max_size=7).filter(lambda pattern: pattern.strip("*")),
    st.text("ab\n", max_size=8),
)
def test_like_agrees_with_fnmatch(pattern, text):
    expected = pattern in text or fnmatch.fnmatchcase(text, pattern)
    assert check("like", pattern)(a=text)["passed"] is expected


def test_like_does_not_backtrack():
    assert not check("like", "%a" * 200 + "%b%")(a="a" * 100_000)["passed"]


def test_templates_substitute_once_and_print_json():
    item = {"a": "{{item.b}}", "b": [{"c d": True}, None], "n": 1.5}
    template = ItemTemplate('{{ item.a }} {{item.b}} {{item.b[0]["c d"]}} {{"k": 1}} {% x %}')
    assert template.render({"item": item}) == (
        '{{item.b}} [{"c d": true}, null] true {{"k": 1}} {% x %}'
    )
    assert ItemTemplate("{{item.n}}").value({"item": item}) == 1.5
    assert ItemTemplate("{{item.n}} ").value({"item": item}) == "1.5 "


def test_a_missing_or_null_operand_is_an_error():
    with pytest.raises(RowError, match=r"item\.b is missing"):
        check("ne")(a="x")
    with pytest.raises(RowError, match=r"item\.a is null"):
        check("eq")(a=None, b="null")


@pytest.mark.parametrize(
    ("metric", "evaluator", "key"),
    [
        ("bleu", gradewell.BleuScoreEvaluator(), "bleu"),
        ("gleu", gradewell.GleuScoreEvaluator(), "gleu"),
        ("meteor", gradewell.MeteorScoreEvaluator(), "meteor"),
        ("rouge_l", gradewell.RougeScoreEvaluator(), "rouge"),
        *((f"rouge_{n}", gradewell.RougeScoreEvaluator(f"rouge{n}"), "rouge") for n in range(1, 6)),
    ],
)
def test_text_metrics_are_those_of_the_evaluators(metric, evaluator, key):
    a, b = "The old tram stops at the river gate today", "The old tram stops at the market"
    score = grader(FUZZY, evaluation_metric=metric)(a=a, b=b)["score"]
    assert 0 < score == evaluator(response=a, ground_truth=b)[key]


def test_fuzzy_match():
    assert grader(FUZZY)(a="kitten", b="Sitting")["score"] == pytest.approx(
        fuzz.ratio("kitten", "Sitting") / 100
    )


@pytest.mark.parametrize(
    ("formula", "value"),
    [
        ("0.5 * same + 0.5 * near", 0.25),
        ("2 * near ^ 2 + 1", 1.5),
        ("-2^2", -4),
        ("2^3^2", 512),
        ("max(same, near) +\n min(1, 2) + abs(-1) + floor(near) + ceil(near)", 3.5),
        ("sqrt(4) * exp(0) + log(1)", 2),
    ],
)
def test_formulas(formula, value):
    result = multi(formula)(a="ab", b="ac")
    assert (result["score"], result["passed"]) == (value, None)
    assert result["scores"] == {"same": 0, "near": 0.5}


@pytest.mark.parametrize("formula", ["near / same", "log(same)", "9^9^9^9", "min(1, 1e308 * 10)"])
def test_a_formula_without_a_value_is_an_error(formula):
    with pytest.raises(RowError, match="calculate_output has no value"):
        multi(formula)(a="ab", b="ac")


def test_multi_takes_a_threshold_and_names_a_part_that_fails():
    assert multi("near", pass_threshold=0.5)(a="ab", b="ac")["passed"] is True
    with pytest.raises(RowError, match=r"same: item\.b is missing"):
        multi("near")(a="ab")


@pytest.mark.parametrize(
    "formula",
    ["neer", "near.real", "len(near)", "'a'", "near # x", "abs()", "1 +", "", "-" * 3000 + "1"],
    ids=lambda formula: formula[:12],
)
def test_bad_formulas_are_refused(formula):
    with pytest.raises(InputError, match="calculate_output"):
        multi(formula)


LABEL = {"type": "label_model", "input": [{"role": "user", "content": "x"}], "labels": ["good"]}
SCORE = {"type": "score_model", "input": LABEL["input"]}


@pytest.mark.parametrize(
    ("definition", "message"),
    [
        ({"type": "string_chek"}, 'type must be.*Did you mean "string_check"'),
        (EXACT | {"refrence": "x"}, 'unknown field "refrence". Did you mean "reference"'),
        (EXACT | {"reference": None}, '"reference" is missing'),
        (EXACT | {"reference": 4}, "reference must be text, not a whole number. Put it in quotes."),
        (SCORE | {"range": [None, 5]}, "must be a number, not empty"),
        (EXACT | {"operation": "equals"}, "operation must be one of"),
        (EXACT | {"input": "{{data.a}}"}, 'input: .*unknown namespace "data".*item.a'),
        (EXACT | {"input": "{{item.a}"}, "input: .*not closed"),
        (FUZZY | {"evaluation_metric": "rouge_6"}, "evaluation_metric must be"),
        (FUZZY | {"pass_threshold": 80}, "pass_threshold: .*from 0 to 1"),
        (FUZZY | {"embedding_model": "m"}, "embedding_model: only cosine"),
        (LABEL | {"passing_labels": ["god"]}, 'passing_labels has "god"'),
        (SCORE | {"range": [5, 1]}, "range: "),
        (SCORE | {"range": [1, 5], "pass_threshold": 0.7}, "pass_threshold: .*from 1 to 5"),
        (SCORE | {"input": [{"role": "{{item.r}}", "content": "x"}]}, r"input\[0\].role"),
        (SCORE | {"input": [{"role": "user", "content": [{"type": "x"}]}]}, r"input\[0\].content"),
        (SCORE | {"sampling_params": {"temprature": 0}}, 'sampling_params.*"temperature"'),
        ({"type": "multi", "graders": {"a": {"type": "multi"}}, "calculate_output": "a"}, "ers.a"),
    ],
)
def test_a_bad_definition_names_the_field(definition, message):
    with pytest.raises(InputError, match=message):
        grader(definition)
