"""An agent's tool calls against the expected ones, with no model."""

import enum
import json
from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any, ClassVar, Literal

from gradewell._core.errors import InputError, RowError, warn_of_unknown_options
from gradewell._core.scores import Metric, Outcome
from gradewell._core.step import Takes
from gradewell._core.values import Fields, as_text, is_blank
from gradewell._data.conversation import Conversation, Turn, text_of
from gradewell._data.lists import list_in
from gradewell._data.tools import Tool, ToolCall, decoded, invented, stray_keys, tools_of
from gradewell._data.transcripts import Said, Transcript, calls_in, is_assistants
from gradewell._evaluators.base import EMPTY, PureEvaluator, one_of
from gradewell._text.equality import is_same_json

_EXPECTED = "expected_tool_calls"
_ACTIONS = "expected_actions"
_MOST_CALLS = 500  # each is compared with each
_SCHEMA_SECONDS = 1.0
_MOST_NAMED, _MOST_CHARACTERS = 5, 200  # of each kind of fault, and of a value, in a reason

Pairs = dict[int, int]  # for the place of an expected call, the place of the call that it got
Faults = dict[str, list[str]]  # the calls, in words, by what is wrong with them


class MatchingMode(enum.StrEnum):
    EXACT = "exact"
    IN_ORDER = "in_order"
    ANY_ORDER = "any_order"


class ToolCallMatchEvaluator(PureEvaluator):
    """Whether the agent made the expected tool calls, with valid arguments: 1 or 0.

    Each expected call needs a call of its own, and the best pairing is found. Its arguments may
    also be named `kwargs` or `inputParameters`. The properties list `missing_calls`,
    `misplaced_calls`, `extra_calls` and `invalid_calls`.

    Arguments that are no JSON object fail the row. With `tool_definitions`, so do an undefined tool
    and arguments that break the tool's schema, in extra calls too. A schema may use Gemini's and
    BFCL's types, and its `pattern` and `format` are not checked. A row is an error if it has over
    500 calls, or if a called tool's schema has `patternProperties` or a `$ref` to another document,
    is over 100,000 characters or takes over a second to check.
    """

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
        found = _compare(expected, made, any_order=self._mode == MatchingMode.ANY_ORDER)
        found["invalid"] = list(_invalid(made, tools_of(turn.values.get("tool_definitions"))))
        return _outcome(self.metrics[0], turn, expected, found, allows_extra=self._allows_extra)


class TaskNavigationEfficiencyMatchingMode(enum.StrEnum):
    """How closely an agent's steps must follow the expected ones."""

    EXACT_MATCH = "exact_match"
    IN_ORDER_MATCH = "in_order_match"
    ANY_ORDER_MATCH = "any_order_match"


_PathMode = TaskNavigationEfficiencyMatchingMode


class TaskNavigationEfficiencyEvaluator(PureEvaluator):
    """Whether the agent took the expected steps, as the Azure SDK compares them: 1 or 0.

    `expected_actions`, or `ground_truth`, holds tools' names or the pair `[names, {name:
    arguments}]`. A call must then have just those arguments, compared as text. `response`, or
    `actions`, holds the agent's messages. No schema is checked. The properties have the steps'
    `precision_score`, `recall_score` and `f1_score`, whatever their order.
    """

    keyword = "task_navigation_efficiency"
    category = "agent"
    inputs = (_ACTIONS,)
    optional_inputs = ("response", "actions", "tool_calls", "conversation")
    takes = Takes(also_conversation=True)
    metrics = (Metric(keyword, 0, 1, 1, style="standard"),)
    option_help: ClassVar[dict[str, str]] = {
        "matching_mode": "exact_match: just those steps, in that order. in_order_match: others "
        "may come between. any_order_match: the order is free too."
    }

    def __init__(
        self,
        *,
        matching_mode: TaskNavigationEfficiencyMatchingMode
        | Literal["exact_match", "in_order_match", "any_order_match"] = _PathMode.EXACT_MATCH,
        **unknown: object,
    ) -> None:
        warn_of_unknown_options(unknown, type(self))
        self._mode = one_of("matching_mode", matching_mode, list(_PathMode))
        self._define(matching_mode=self._mode)

    def _inputs_of_call(self, given: Mapping[str, Any]) -> Fields:
        truth = {_ACTIONS: given["ground_truth"]} if "ground_truth" in given else {}
        return super()._inputs_of_call({**truth, **given})

    def compute(self, inputs: Fields) -> Outcome:
        turn = _turn_of_actions(inputs)
        path, has_arguments = _path(inputs.get(_ACTIONS))
        expected = [_step(call, has_arguments) for call in path]
        made = [_step(call, has_arguments) for call in turn.done.calls]
        found = _compare(expected, made, any_order=self._mode == _PathMode.ANY_ORDER_MATCH)
        shared = len(expected) - len(found["missing"])
        is_idle = not (expected or made)  # which is just what was expected
        return _outcome(
            self.metrics[0],
            turn,
            expected,
            found,
            allows_extra=self._mode != _PathMode.EXACT_MATCH,
            precision_score=1.0 if is_idle else shared / (len(made) or 1),
            recall_score=1.0 if is_idle else shared / (len(expected) or 1),
            f1_score=1.0 if is_idle else 2 * shared / (len(made) + len(expected)),
        )


# The Azure SDK has them by these names.
_TaskNavigationEfficiencyEvaluator = TaskNavigationEfficiencyEvaluator
_TaskNavigationEfficiencyMatchingMode = TaskNavigationEfficiencyMatchingMode


def _turn_of_actions(inputs: Fields) -> Turn:
    """Foundry calls the response `actions`. Those on record must not pass for a target's."""
    actions, response = inputs.get("actions"), inputs.get("response")
    if response is None and is_blank(inputs.get("tool_calls")):
        response = actions
    if response == actions and (names := list_in(actions)):
        return Turn({"tool_calls": names})
    turn = _turn_of(inputs | {"response": response})
    if response and not is_blank(actions) and actions != response and not turn.done.calls:
        raise RowError(
            "input", "the row has actions, and a response with no calls. Map response to one"
        )
    return turn


def _path(value: Any) -> tuple[list[ToolCall], bool]:
    """The expected steps, and whether their arguments count."""
    match decoded(value):
        case [list() as names, dict() as arguments]:
            calls = _expected(names, _ACTIONS)
            given = [{"name": c.name, "arguments": arguments.get(c.name, {})} for c in calls]
            return _expected(given, _ACTIONS), True
        case str() as text if any(len(name.split()) > 1 for name in text.split(",")):
            raise RowError("input", f'{_ACTIONS} must list tools, as in ["search", "book"]')
    calls = _expected(value, _ACTIONS)
    return calls, any(call.arguments for call in calls)


def _step(call: ToolCall, has_arguments: bool) -> ToolCall:
    """A call as one name. The SDK compares all of its arguments, and as text, so 5 is "5"."""
    name, given = call.name.strip(), call.arguments
    if not (has_arguments and given):
        return ToolCall(name, {})
    if isinstance(given, dict):
        given = {
            key: json.dumps(value, sort_keys=True) if isinstance(value, dict | list) else str(value)
            for key, value in sorted(given.items())
        }
    return ToolCall(f"{name} {as_text(given)}", {})


def _compare(expected: list[ToolCall], made: list[ToolCall], *, any_order: bool) -> Faults:
    if max(len(expected), len(made)) > _MOST_CALLS:
        raise RowError("input", f"the row has over {_MOST_CALLS} calls, which is the limit")
    ordered = _in_order(expected, made)
    pairs = ordered if len(ordered) == len(expected) else _in_any_order(expected, made)
    misplaced = []
    if not any_order:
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


def _outcome(
    metric: Metric,
    turn: Turn,
    expected: list[ToolCall],
    found: Faults,
    *,
    allows_extra: bool,
    **figures: float,
) -> Outcome:
    tolerated = "extra" if allows_extra and expected else None
    faults = [_listed(kind, each) for kind, each in found.items() if each and kind != tolerated]
    if turn.is_empty:
        faults.insert(0, EMPTY)
    agreed = "Every expected call was made." if expected else "No call was expected or made."
    details = {f"{kind}_calls": each for kind, each in found.items()} | figures
    return Outcome([metric.score(not faults, " ".join(faults) or agreed, details)])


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


def _expected(value: Any, column: str = _EXPECTED) -> list[ToolCall]:
    if isinstance(value, str) and not value.lstrip().startswith(("[", "{", '"')):
        value = [name.strip() for name in value.split(",")] if value.strip() else None
    if value is None:
        raise RowError("input", f"{column} is missing or empty. Write [] to expect no call")
    calls = calls_in(value, column)
    for number, call in enumerate(calls, 1):
        if isinstance(call.arguments, str):
            raise RowError("input", f"{column}: call {number}'s arguments are no JSON object")
    for item in items if isinstance(items := decoded(value), list) else [items]:
        # Or every call of that name would fit, and nobody would know.
        for key in stray_keys(item) if isinstance(item, dict) and "role" not in item else ():
            raise RowError("input", f'{column} has "{key}". Name it "arguments", or remove it')
    return calls


def _invalid(made: list[ToolCall], tools: dict[str, Tool]) -> Iterator[str]:
    @cache
    def schema_of(name: str) -> Any:
        from gradewell._data.schemas import SafeSchema  # jsonschema is slow to import

        schema, label = tools[name].parameters, f"the schema of {name}"
        if not isinstance(schema, dict):
            raise InputError(f"{label} is no JSON object.")
        return SafeSchema(schema, label, seconds=_SCHEMA_SECONDS, patterns="skip")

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
    return [key for key in wanted if key not in given or not is_same_json(wanted[key], given[key])]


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
