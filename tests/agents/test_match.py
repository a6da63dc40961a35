from itertools import combinations, permutations

import pytest
from hypothesis import given, settings, strategies as st

import gradewell as g
from tests.agents.formats import FORMATS, SCHEMA, chat, definitions, row


def call(name, **arguments):
    return {"name": name, "arguments": arguments}


def match(expected, made, mode="exact", tools=None, **options):
    evaluator = g.ToolCallMatchEvaluator(matching_mode=mode, **options)
    result = evaluator(expected_tool_calls=expected, tool_calls=made, tool_definitions=tools)
    return result["tool_call_match_passed"], result["tool_call_match_reason"]


CALLS = st.builds(
    lambda name, arguments: call(name, **arguments),
    st.sampled_from("ab"),
    st.dictionaries(st.sampled_from("xy"), st.integers(0, 1)),
)


@settings(max_examples=200)
@given(st.lists(CALLS, min_size=1, max_size=3), st.lists(CALLS, max_size=5))
def test_each_mode_agrees_with_trying_every_way(expected, made):
    def fits(chosen):
        return len(chosen) == len(expected) and all(
            e["name"] == c["name"] and e["arguments"].items() <= c["arguments"].items()
            for e, c in zip(expected, chosen, strict=True)
        )

    count = len(expected)
    ways = {"exact": [made], "in_order": combinations(made, count)}
    for mode, tried in (ways | {"any_order": permutations(made, count)}).items():
        assert match(expected, made, mode)[0] == any(map(fits, tried))


def test_a_bare_name_does_not_use_up_the_call_that_another_needs():
    assert match(["a", call("a", x=1)], [call("a", x=1), call("a", x=2)], "any_order")[0]


@pytest.mark.parametrize("write", FORMATS)
def test_the_calls_may_be_in_a_response(write):
    result = g.ToolCallMatchEvaluator()(
        **row(write), expected_tool_calls=call("forecast", city="Oslo")
    )
    assert result["tool_call_match"] == 1


@pytest.mark.parametrize(
    ("expected", "made", "mode", "reason"),
    [
        ("a, b, c", ["a", "c", "d"], "exact", "Missing: b. Extra: d."),
        (["a", "b", "c"], ["b", "c", "a"], "in_order", "Misplaced: a."),
        ("[]", ["a"], "any_order", "Extra: a."),
        (
            [call("a", x=True, y=1.0)],
            [call("a", x=1, y=1)],
            "any_order",
            'Missing: a {"x": true, "y": 1.0} (the nearest call differs in x).',
        ),
        (
            ["a"],
            [{"name": "a", "arguments": '{"x":'}],
            "exact",
            'Invalid: call 1, a: its arguments are no JSON object: {"x":.',
        ),
    ],
)
def test_the_reason_names_each_fault(expected, made, mode, reason):
    assert match(expected, made, mode) == (False, reason)


def test_extra_calls_can_be_forbidden_in_any_order():
    assert not match(["a"], ["b", "a"], "any_order", allow_extra_calls=False)[0]


def test_arguments_are_held_to_the_schema():
    made = [call("forecast", city=7), call("tides")]
    assert match(["forecast"], made, "in_order", definitions(chat))[1] == (
        "Invalid: call 1, forecast: city: 7 is not of type 'string'; "
        "call 2, tides: no such tool is defined."
    )


@pytest.mark.parametrize(
    "city", [{"pattern": "^(a+)+$"}, {"oneOf": [{"pattern": "^a"}, {"pattern": r"^\p{Lu}"}]}]
)
def test_a_pattern_is_never_run_and_fails_nothing(city):
    tools = definitions(chat, schema=SCHEMA | {"properties": {"city": city}})
    assert match(["forecast"], [call("forecast", city="a" * 99 + "!")], tools=tools)[0]


@pytest.mark.parametrize(
    ("expected", "schema", "cause"),
    [
        (None, {}, r"Write \[\] to expect no call"),
        ([{"name": "a", "tool_input": {"x": 1}}], {}, 'Name it "arguments"'),
        ([{"function": {"name": "a", "argument": {"x": 1}}}], {}, 'Name it "arguments"'),
        ([{"name": "a", "arguments": "{"}], {}, "no JSON object"),
        (["a"] * 501, {}, "over 500 calls"),
        (["a"], {"$ref": "other.json"}, "nothing is fetched"),
        (["a"], {"type": "text"}, "the schema of a is no JSON Schema"),
    ],
)
def test_a_fault_of_the_data_is_not_the_agents(expected, schema, cause):
    with pytest.raises(g.RowError, match=cause):
        match(expected, ["a"], tools={"name": "a", "parameters": schema})


def test_a_target_cannot_supply_what_is_expected_of_it():
    result = g.evaluate(
        data=[{"query": "Q", "expected_tool_calls": ["a"]}],
        target=lambda query: {"tool_calls": ["b"], "expected_tool_calls": ["b"]},
        evaluators={"m": g.ToolCallMatchEvaluator()},
    )
    assert result["rows"][0]["outputs.m.tool_call_match_reason"] == "Missing: a. Extra: b."


@pytest.mark.filterwarnings("error::gradewell.GradewellWarning")
@pytest.mark.parametrize("output", [{"response": "No need."}, {"tool_calls": []}])
def test_a_target_is_not_credited_with_the_calls_on_record(output):
    on_record = row() | {"tool_calls": [call("forecast", city="Oslo")]}
    result = g.evaluate(
        data=[on_record | {"expected_tool_calls": ["forecast"]}],
        target=lambda query: output,
        evaluators={"m": g.ToolCallMatchEvaluator()},
    )
    assert result["rows"][0]["outputs.m.tool_call_match_reason"] == "Missing: forecast."
