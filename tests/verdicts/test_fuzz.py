"""Whatever a gate or a judge says, it is read or refused in our own words."""

import math
from contextlib import suppress

from hypothesis import given, settings, strategies as st

from gradewell import InputError, RowError
from gradewell._core.scores import Metric
from gradewell._evaluators.judging.verdicts import LooseVerdict, read_verdict, value_on
from gradewell._models.replies import read_own_verdict
from gradewell._reports.gates.conditions import parse_gates

NUMBERS = [
    "0",
    "3",
    "-1",
    ".",
    "e",
    "1e999",
    "9" * 4400,
    "nan",
    "inf",
    "٣",
    "²",
    "_",
    " ",
    "\n",
    "\0",
]
GATE = ["f1", "errors", ".pass_rate", "no-regression", ":", " within ", ">=", "<", "=", "%", "("]
REPLY = [
    "{",
    "}",
    "[" * 2000,
    "]",
    '"score"',
    '"reason"',
    ":",
    ",",
    '"',
    "'",
    "\\",
    "\\ud83d",
    "true",
]
REPLY += ['{"score":', "<think>", "</think>", "```"]


def texts(pieces):
    return st.lists(st.sampled_from(pieces + NUMBERS), max_size=8).map("".join)


@settings(max_examples=500)
@given(st.sampled_from(["", "f1>=", "errors<=", "no-regression within "]), texts(GATE))
def test_a_gate(start, rest):
    with suppress(InputError):
        gate, *_ = parse_gates([start + rest], has_baseline=True)
        assert math.isfinite(gate.limit or 0)


@settings(max_examples=500)
@given(st.sampled_from(["%s", '{"score": %s}', '{"reason": "%s", "score": 3}']), texts(REPLY))
def test_a_verdict(frame, text):
    metric, reply = Metric("harm", 0, 7), frame % text
    readers = (
        lambda said: value_on(metric, read_verdict(said, "score", required=["score"])["score"]),
        lambda said: LooseVerdict(said, ["score"]).severity(metric, "").value,
    )
    for read in readers:
        with suppress(RowError):
            assert 0 <= read_own_verdict(reply, [text], read) <= 7
