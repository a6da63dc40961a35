import pytest
from hypothesis import given, strategies as st

from gradewell._models.problems import wait_hint

NOON = "Fri, 25 Dec 2026 12:00:00 GMT"


@pytest.mark.parametrize(
    ("headers", "body", "seconds"),
    [
        ({"retry-after-ms": "250", "retry-after": "9"}, "", 0.25),
        ({"x-ms-retry-after-ms": "250"}, "", 0.25),
        ({"retry-after": "0"}, "", 0),
        ({"retry-after": " 1.5 "}, "", 1.5),
        ({"retry-after": "Fri, 25 Dec 2026 12:00:07 GMT", "date": NOON}, "", 7),
        ({"retry-after": "Thu, 01 Jan 2015 00:00:00 GMT"}, "", 0),
        ({"x-ratelimit-reset-requests": "6ms", "x-ratelimit-reset-tokens": "2"}, "", 0.006),
        (
            {
                "x-ratelimit-reset-requests": "1s",
                "x-ratelimit-reset-tokens": "1m30.5s",
                "x-ratelimit-remaining-tokens": "0",
            },
            "",
            90.5,
        ),
        ({"x-ratelimit-reset": "1798200003", "date": NOON}, "", 3),
        ({"x-ratelimit-reset": "1798200003000", "date": NOON}, "", 3),
        ({}, "Please try again in 1m2s.", 62),
        ({}, "Please retry after 6 seconds.", 6),
        ({}, '{"retryDelay": "12s"}', 12),
        ({"retry-after": "nan", "retry-after-ms": "-1"}, "Try again soon.", None),
    ],
)
def test_every_form_of_hint(headers, body, seconds):
    assert wait_hint(headers, body, throttled=True) == pytest.approx(seconds)


@given(st.text("0123456789.-+: msheGMT,Dec"))
def test_no_hint_raises_or_is_negative(value):
    hint = wait_hint({"retry-after": value, "date": value}, f"again in {value}", throttled=True)
    assert hint is None or hint >= 0
