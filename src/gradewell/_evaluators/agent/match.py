"""An agent's tool calls against the expected ones, with no model."""

import enum
from collections.abc import Iterator
from functools import cache
from typing import Any, ClassVar, Literal

from gradewell._core.errors import InputError, RowError, warn_of_unknown_options
from gradewell._core.scores import Metric, Outcome
from gradewell._core.step import Takes
from gradewell._core.values import Fields, as_text, is_blank
from gradewell._data.conversation import Conversation, Turn, text_of
from gradewell._data.tools import Tool, ToolCall, decoded, invented, stray_keys, tools_of
from gradewell._data.transcripts import Said, Transcript, calls_in, is_assistants
from gradewell._evaluators.base import EMPTY, PureEvaluator, one_of

_EXPECTED = "expected_tool_calls"
_MOST_CALLS = 500  # each is compared with each
_SCHEMA_SECONDS = 1.0
_MOST_NAMED, _MOST_CHARACTERS = 5, 200  # of each kind of fault, and of a value, in a reason

Pairs = dict[int, int]  # for the place of an expected call, the place of the call that it got


class MatchingMode(enum.StrEnum):
    EXACT = "exact"
    IN_ORDER = "in_order"
    ANY_ORDER = "any_order"


class ToolCallMatchEvaluator(PureEvaluator):
    """Whether the agent made the expected tool calls, with valid arguments: 1 or 0."""

    keyword = "tool_call_match"
    title = "Expected tool calls"
    category = "agent"
    inputs = (_EXPECTED,)
    optional_inputs = ("response", "tool_calls", "conversation", "tool_definitions")
    takes = Takes(also_conversation=True)
    metrics = (Metric(keyword, 0, 1, 1, style="standard"),)
    option_help: ClassVar[dict[str, str]] = {
        "matching_mode": "exact: just those calls, in that order. in_order: others may come "
        "between. any_order: the order is free too.",
        "allow_extra_calls": "Whether other calls may be made, where the mode allows them.",
    }

    def __init__(
        self,
        *,
        matching_mode: MatchingMode
        | Literal["exact", "in_order", "any_order"] = MatchingMode.EXACT,
        allow_extra_calls: bool = True,
        **unknown: object,
    ) -> None:
        warn_of_unknown_options(unknown, type(self))
        self._mode = one_of("matching_mode", matching_mode, list(MatchingMode))
        if not isinstance(allow_extra_calls, bool):
            raise InputError(f"allow_extra_calls must be true or false, not {allow_extra_calls!r}.")
        self._allows_extra = allow_extra_calls and self._mode != MatchingMode.EXACT
        self._define(matching_mode=self._mode, allow_extra_calls=self._allows_extra)

    def compute(self, inputs: Fields) -> Outcome:
        turn = _turn_of(inputs)
        expected, made = _expected(inputs.get(_EXPECTED)), turn.done.calls
        if max(len(expected), len(made)) > _MOST_CALLS:
            raise RowError("input", f"the row has over {_MOST_CALLS} calls, which is the limit")
        found = self._compare(expected, made)
        found["invalid"] = list(_invalid(made, tools_of(turn.values.get("tool_definitions"))))
        tolerated = "extra" if self._allows_extra and expected else None
        faults = [_listed(kind, each) for kind, each in found.items() if each and kind != tolerated]
        if not made and turn.is_empty:
            faults.insert(0, EMPTY)
        agreed = "Every expected call was made." if expected else "No call was expected or made."
        details = {f"{kind}_calls": each for kind, each in found.items()}
        return Outcome([self.metrics[0].score(not faults, " ".join(faults) or agreed, details)])

    def _compare(self, expected: list[ToolCall], made: list[ToolCall]) -> dict[str, list[str]]:
        ordered = _in_order(expected, made)
        pairs = ordered if len(ordered) == len(expected) else _in_any_order(expected, made)
        misplaced = []
        if self._mode != MatchingMode.ANY_ORDER:
            if len(pairs) == len(ordered):
                pairs = ordered
            misplaced = [_shown(expected[i]) for i in pairs if i not in ordered]
        used = set(pairs.values())
        extra = [call for j, call in enumerate(made) if j not in used]
        return {
            "missing": [_missed(call, extra) for i, call in enumerate(expected) if i not in pairs],
            "misplaced": misplaced,
            "extra": [_shown(call) for call in extra],
        }


def _turn_of(inputs: Fields) -> Turn:
    """All of a conversation counts. A response beside it counts alone, as its last turn."""
    turn, response = Turn(inputs), inputs.get("response")
    if not inputs.get("conversation") or not is_blank(inputs.get("tool_calls")):
        return turn
    try:
        whole = Conversation(inputs["conversation"])
    except RowError:
        if is_blank(response):
            raise
        return turn  # a column of that name may hold something else
    entries = Transcript.of(whole.messages, "conversation").entries
    values = inputs | {"tool_definitions": inputs.get("tool_definitions") or whole.tool_definitions}
    reply = None if response is None else Said("assistant", text_of(response))
    if whole.requests and entries[-1] == reply:
        entries = entries[whole.requests[-1].first_step :]  # the calls that led to those words
    elif not is_blank(response):
        return Turn(values)
    if not any(map(is_assistants, entries)):
        raise RowError("input", "the conversation has no message or call from the assistant")
    return Turn(values, _done=Transcript(entries))


def _expected(value: Any) -> list[ToolCall]:
    if isinstance(value, str) and not value.lstrip().startswith(("[", "{", '"')):
        value = [name.strip() for name in value.split(",")] if value.strip() else None
    if value is None:
        raise RowError("input", f"{_EXPECTED} is missing or empty. Write [] to expect no call")
    calls = calls_in(value, _EXPECTED)
    for number, call in enumerate(calls, 1):
        if isinstance(call.arguments, str):
            raise RowError("input", f"{_EXPECTED}: call {number}'s arguments are no JSON object")
    for item in items if isinstance(items := decoded(value), list) else [items]:
        # Or every call of that name would fit, and nobody would know.
        for key in stray_keys(item) if isinstance(item, dict) and "role" not in item else ():
            raise RowError("input", f'{_EXPECTED} has "{key}". Name it "arguments", or remove it')
    return calls


def _invalid(made: list[ToolCall], tools: dict[str, Tool]) -> Iterator[str]:
    @cache
    def schema_of(name: str) -> Any:
        from gradewell._data.schemas import SafeSchema  # jsonschema is slow to import

        schema, label = tools[name].parameters, f"the schema of {name}"
        if not isinstance(schema, dict):
            raise InputError(f"{label} is no JSON object.")
        return SafeSchema(schema, label, seconds=_SCHEMA_SECONDS, skips_patterns=True)

    for number, call in enumerate(made, 1):
        problem = None
        if isinstance(call.arguments, str):
            problem = f"its arguments are no JSON object: {_cut(call.arguments)}"
        elif call.name not in tools:
            problem = "no such tool is defined" if invented(call, tools) else None
        elif tools[call.name].parameters is not None:
            try:
                problem = schema_of(call.name).problem_of(call.arguments)
            except InputError as error:  # it came with this row, so it costs only this row
                raise RowError("input", str(error)) from None
        if problem:
            yield f"call {number}, {_cut(call.name)}: {problem.removesuffix('.')}"


def _missed(wanted: ToolCall, unused: list[ToolCall]) -> str:
    near = [_differing(wanted, call) for call in unused if call.name == wanted.name]
    keys = min(near, key=len, default=None)
    return _shown(wanted) + (f" (the nearest call differs in {', '.join(keys)})" if keys else "")


def _shown(call: ToolCall) -> str:
    return _cut(f"{call.name} {as_text(call.arguments)}" if call.arguments else call.name)


def _cut(text: str) -> str:
    return text if len(text) <= _MOST_CHARACTERS else f"{text[:_MOST_CHARACTERS]}..."


def _listed(kind: str, faults: list[str]) -> str:
    more = f"; and {len(faults) - _MOST_NAMED} more" if len(faults) > _MOST_NAMED else ""
    return f"{kind.capitalize()}: {'; '.join(faults[:_MOST_NAMED])}{more}."


def _fits(expected: ToolCall, made: ToolCall) -> bool:
    """An argument that is not expected may have any value."""
    return expected.name == made.name and not _differing(expected, made)


def _differing(expected: ToolCall, made: ToolCall) -> list[str]:
    wanted, given = (c.arguments if isinstance(c.arguments, dict) else {} for c in (expected, made))
    return [key for key in wanted if key not in given or not _same(wanted[key], given[key])]


def _same(one: Any, other: Any) -> bool:
    """As in JSON, where 1 is 1.0 but is not true."""
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(_same(one[key], other[key]) for key in one)
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(_same, one, other))
    return bool(one == other) and isinstance(one, bool) == isinstance(other, bool)


def _in_order(expected: list[ToolCall], made: list[ToolCall]) -> Pairs:
    """The longest common subsequence, so that one missing call is not blamed on those after it."""
    most = [[0] * (len(made) + 1) for _ in range(len(expected) + 1)]  # pairs from [i], [j] on
    for i in reversed(range(len(expected))):
        for j in reversed(range(len(made))):
            paired = most[i + 1][j + 1] + _fits(expected[i], made[j])
            most[i][j] = max(paired, most[i + 1][j], most[i][j + 1])
    pairs, i, j = {}, 0, 0
    while most[i][j]:
        if _fits(expected[i], made[j]):
            pairs[i] = j
            i, j = i + 1, j + 1
        elif most[i + 1][j] >= most[i][j + 1]:
            i += 1
        else:
            j += 1
    return pairs


def _in_any_order(expected: list[ToolCall], made: list[ToolCall]) -> Pairs:
    """A maximum matching: taken greedily, a bare name could use up the call that another needs."""
    if not expected or not made:
        return {}
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import maximum_bipartite_matching

    graph = csr_array([[int(_fits(wanted, call)) for call in made] for wanted in expected])
    columns = maximum_bipartite_matching(graph, perm_type="column")
    return {i: int(j) for i, j in enumerate(columns) if j >= 0}
