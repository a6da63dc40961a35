import json
from contextlib import suppress

import pytest
from hypothesis import given, settings, strategies as st

from gradewell import F1ScoreEvaluator, InputError, evaluate
from gradewell._data.mapping import parse_reference
from gradewell._data.paths import MISSING, find_name, leaves, look_up

VALUE = {"a": {"b": [{"c": 1}, {"c": None}]}, "x.y": {"z": 2}, "Long Name": "text", "n[0]": 3}


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("a.b[0].c", 1),
        ("a.b.0.c", 1),
        ("a.b[-1].c", None),
        ("x.y.z", 2),
        ("long_name", "text"),
        ("n[0]", 3),
        ("a.b[2]", MISSING),
        ("a.b.c", MISSING),
        ("Long Name[0]", MISSING),
    ],
)
def test_look_up(path, expected):
    assert look_up(VALUE, path) == expected


def test_a_name_with_two_other_spellings_is_not_guessed():
    assert find_name("my_name", ["My Name", "my-name"]) is None
    assert find_name("my_name", ["My Name", "my_name"]) == "my_name"


NAMES = st.text("abAB 1_", min_size=1, max_size=3)
TREES = st.recursive(st.integers(), lambda inner: st.dictionaries(NAMES, inner), max_leaves=8)


@settings(max_examples=50)
@given(st.dictionaries(NAMES, TREES, max_size=3))
def test_every_leaf_is_found_by_its_path(tree):
    for path, value in leaves(tree):
        assert look_up(tree, ".".join(path)) == value


NESTED = {
    "docs": [
        {"image": "x"},
        {"Text": "a", "tags": []},
        {"Text": "b", "tags": [{"n": 1}, {"n": 2}]},
    ],
    "none": [],
    "span": {"a.b": 1, "a": {"b": 2}, 'say "]"': 3},
}


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("docs[*].text", ["a", "b"]),
        ('docs[*]["Text"]', ["a", "b"]),
        ("docs[*].tags[*].n", [1, 2]),
        ("docs[*].tags[-1].n", [2]),
        ("none[*].text", []),
        ("docs[*].title", MISSING),
        ("span[*]", MISSING),
        ('span["a.b"]', 1),
        ("span['a.b']", 1),
        ('["span"]["a"]["b"]', 2),
        (r'span["say \"]\""]', 3),
        ('span["A.B"]', MISSING),
        ('span["a.b', MISSING),
    ],
)
def test_every_item_and_quoted_keys(path, expected):
    assert look_up(NESTED, path) == expected


def test_a_mapping_takes_both_forms():
    rows = [
        {"docs": [], "attributes": {"a.b": "no", "a": {"b": "other"}}},
        {"docs": [{"text": "x"}, {"text": "y"}], "attributes": {"a.b": "yes"}},
    ]
    mapping = {"texts": "${data.docs[*].text}", "said": '${data.attributes["a.b"]}'}
    mapping["again"] = '${data["attributes"]["a.b"]}'
    result = evaluate(
        data=rows,
        evaluators={"e": lambda texts, said, again: {"seen": f"{texts} {said} {again}"}},
        evaluator_config={"e": {"column_mapping": mapping}},
    )
    assert [row["outputs.e.seen"] for row in result["rows"]] == ["[] no no", "['x', 'y'] yes yes"]


def test_a_truth_in_every_item_is_kept_from_the_target():
    result = evaluate(
        data=[{"query": "When?", "cards": [{"back": "At noon."}]}],
        target=lambda **row: {"response": "Soon.", "given": json.dumps(row)},
        evaluators={"f1": F1ScoreEvaluator()},
        evaluator_config={"f1": {"column_mapping": {"ground_truth": "${data.cards[*].back}"}}},
    )
    given = result["rows"][0]["outputs.given"]
    assert ("When?" in given, "noon" in given) == (True, False)


@settings(max_examples=100)
@given(st.lists(st.text(max_size=4), min_size=1, max_size=3))
def test_any_key_is_found_when_quoted(keys):
    value = "found"
    for key in reversed(keys):
        value = {key: value}
    assert look_up(value, "".join(f"[{json.dumps(key)}]" for key in keys)) == "found"


PIECES = ["docs", "none", "span", "tags", "text", "[*]", "[0]", "9" * 5000, *".[]\"'\\*-1{}$ "]


@settings(max_examples=300)
@given(st.lists(st.sampled_from(PIECES), max_size=8).map("".join))
def test_any_path_gives_data_or_our_own_error(path):
    value = look_up(NESTED, path)
    assert value is MISSING or json.loads(json.dumps(value)) == value
    with suppress(InputError):
        parse_reference(f"${{data{path}}}")
