import pytest

from gradewell._core.secrets import (
    holds_secret,
    is_secret,
    is_secret_header,
    is_secret_in_query,
    scrubbed,
)

EVERYWHERE = (is_secret, is_secret_header, is_secret_in_query)


@pytest.mark.parametrize(
    "name",
    [
        *("api_key", "apiKeys", "Ocp-Apim-Subscription-Key", "accessToken", "client_secret"),
        *("Authorization", "basic_auth", "credentials", "password", "passwd", "jwt", "Cookie"),
    ],
)
def test_a_secret_is_one_in_every_place(name):
    assert [knows(name) for knows in EVERYWHERE] == [True] * 3


@pytest.mark.parametrize("name", ["author", "X-Authors", "max_tokens", "keywords", "passage"])
def test_an_ordinary_name_is_no_secret(name):
    assert [knows(name) for knows in EVERYWHERE] == [False] * 3


def test_some_names_are_secret_only_in_a_header_or_a_query():
    assert [knows("X-Key-Id") for knows in EVERYWHERE] == [False, True, False]
    assert [knows("code") for knows in EVERYWHERE] == [False, False, True]
    assert [knows("X-Amz-Signature") for knows in EVERYWHERE] == [False, True, True]
    assert not holds_secret({"signature": "def f(x)", "cookie_policy": "strict"})
    assert not holds_secret({"key_points": ["a"], "code": "print(1)"})
    assert holds_secret({"servers": [{"jwt": "a"}]})


def test_an_echoed_secret_is_hidden_also_as_json_spells_it():
    said = scrubbed(r"Got ab/cdef, as ab\/cdef, at x", ["Bearer ab/cdef", "x"])
    assert said == "Got [hidden], as [hidden], at x"
    assert scrubbed("open sesame now, 42", ["open sesame now", "42"], 1) == "[hidden], [hidden]"
