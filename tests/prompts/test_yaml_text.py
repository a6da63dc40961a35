import json

import pytest
from hypothesis import given, strategies as st

from gradewell._core.errors import InputError
from gradewell._prompts.yaml_text import parse_yaml


def parse(text):
    return parse_yaml(text, origin="eval.yaml")


@pytest.mark.parametrize(
    "text", ["no", "on", "y", "2024-06-01", "1:30", "007", "=", ".nan", "1.2.3"]
)
def test_types_are_not_guessed(text):
    assert parse(f"a: {text}") == {"a": text}


@pytest.mark.parametrize(
    ("text", "value"),
    [("true", True), ("False", False), ("", None), ("-3", -3), ("1_000", 1000), ("1e-3", 0.001)],
)
def test_plain_values(text, value):
    assert repr(parse(f"a: {text}")["a"]) == repr(value)


@given(
    st.recursive(
        st.none() | st.booleans() | st.integers() | st.text("ab:#- \n1é"),
        lambda inner: st.lists(inner) | st.dictionaries(st.text("abc<", max_size=3), inner),
        max_leaves=8,
    )
)
def test_json_reads_as_itself(value):
    assert parse(json.dumps(value)) == value


def test_a_merged_key_may_be_overridden():
    assert parse("a: &a {x: 1, y: 2}\nb: {<<: *a, x: 3}")["b"] == {"x": 3, "y": 2}


@pytest.mark.parametrize(
    ("second_line", "cause"),
    [
        ("a: 2", '"a" is also on line 1'),
        ("b: {c: 1, c: 2}", '"c" is also on line 2'),
        ("b: c: d", "not allowed"),
        ("\tb: 1", "holds a tab"),
        ("b: {{item.x}}", "quotes"),
        ("b: {c: Why?}", "put quotes round text"),
        ("b: &b [*b]", "itself"),
        ("b: !!python/name:len", "not supported"),
        ("b: !!int many", "cannot be read"),
        ("b: \x07", "control character"),
    ],
)
def test_an_error_names_the_line_and_the_cause(second_line, cause):
    with pytest.raises(InputError, match=f"eval.yaml, line 2: .*{cause}"):
        parse(f"a: 1\n{second_line}")


@pytest.mark.parametrize("form", ["[{0}, {0}, {0}]", "{{<<: [{0}, {0}, {0}]}}"])
def test_an_alias_bomb_is_refused(form):
    levels = [f"k{n + 1}: &k{n + 1} " + form.format(f"*k{n}") for n in range(40)]
    with pytest.raises(InputError, match=r"line \d+: .*aliases"):
        parse("\n".join(["k0: &k0 {a: 1}", *levels]))


def test_deep_nesting_is_refused():
    with pytest.raises(InputError, match="too deeply"):
        parse("- " * 2000)


def test_an_error_does_not_quote_a_secret():
    with pytest.raises(InputError) as caught:
        parse("api_key: made-up-key: x")
    assert "made-up-key" not in str(caught.value)
