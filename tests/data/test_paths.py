import pytest
from hypothesis import given, settings, strategies as st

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
