import functools
import sys

import pytest

from gradewell._core.errors import InputError
from gradewell._core.user_code.fingerprints import CodeStep
from gradewell._core.user_code.loading import (
    absolute_reference,
    load_callable,
    reference_to,
    storable_definition,
)


def describe_code(function):
    return CodeStep(function).config


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))

    def load(source, reference="my_checks.py:check", folder="a", **options):
        (tmp_path / folder).mkdir(exist_ok=True)
        (tmp_path / folder / "my_checks.py").write_text(source, encoding="utf-8")
        return load_callable(absolute_reference(reference, tmp_path / folder), options)

    yield load
    for name in [name for name in sys.modules if name.startswith("my_checks")]:
        del sys.modules[name]


def test_files_of_one_name_stay_apart_and_are_found_again(load):
    first = load("def check(): return 1")
    second = load("def check(): return 2", "my_checks:check", folder="b")
    assert (first(), second()) == (1, 2)
    assert [load_callable(reference_to(each), {}) for each in (first, second)] == [first, second]


def test_options_go_to_a_class_or_a_function(load):
    source = """
def check(n): return n
class Check:
    def __init__(self, n): self.n = n
    def __call__(self): return self.n
"""
    assert (load(source, n=3)(), load(source, "my_checks.py:Check", n=4)()) == (3, 4)


@pytest.mark.parametrize(
    ("source", "reference", "message"),
    [
        ("", "my_checks.py", "Write it as file.py:name"),
        ("", "other.py:check", "There is no file"),
        ("def check(): ...", "my_checks.py:chek", 'Did you mean "check"'),
        ("check = 3", "my_checks.py:check", "is not a function"),
        ("def check(:", "my_checks.py:check", "SyntaxError"),
        ("raise SystemExit(4)", "my_checks.py:check", "SystemExit: 4"),
        ("class C:\n def __init__(self, n): ...", "my_checks.py:C", "could not be created"),
    ],
)
def test_code_that_cannot_be_loaded_is_explained(load, source, reference, message):
    with pytest.raises(InputError, match=message):
        load(source, reference)


def test_a_fingerprint_follows_the_source_not_its_place(load):
    same = describe_code(load("def check(): return 1\n"))
    assert describe_code(load("import os\n\ndef check(): return 1\n", folder="b")) == same
    assert describe_code(load("def check(): return 2\n", folder="c")) != same
    assert describe_code(lambda: 1) == describe_code(lambda: 1) != describe_code(lambda: 2)


def test_a_fingerprint_follows_settings_but_not_state_or_secrets():
    class Check:
        def __init__(self, limit, api_key):
            self._limit, self.api_key, self.calls = limit, api_key, 0

        def __call__(self):
            self.calls += 1

    used = Check(1, "one")
    used()
    assert describe_code(used) == describe_code(Check(1, "two")) != describe_code(Check(2, "one"))
    one, two = (functools.partial(round, ndigits=n) for n in (1, 2))
    assert describe_code(one) != describe_code(two)


def test_options_that_may_hold_a_secret_are_not_stored():
    assert storable_definition("a.py:f", {"limit": 3}) == {"use": "a.py:f", "limit": 3}
    assert storable_definition("a.py:f", {"servers": [{"Authorization": "x"}]}) is None


def test_hashes_are_those_that_the_first_release_stored(load):
    source = """
LIMIT, API_KEY = 3, "k"
def size(text): return len(text) / LIMIT
def check(response, floor=LIMIT, key=API_KEY): return size(response) > floor
class Check:
    def __init__(self, words): self.words = words
    def __call__(self, response): return response in self.words
"""
    made = load(source), load(source, floor=1), load(source, "my_checks.py:Check", words=["a"])
    assert [describe_code(each)["source"] for each in made] == [
        "4ae7b1fd77796c1a",
        "7a79edb626265c52",
        "943f0401de895308",
    ]
