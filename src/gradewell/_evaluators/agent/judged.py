"""The judged measures of an agent. Their substance is in rubrics/."""

from collections import Counter
from dataclasses import asdict, replace
from typing import Any, ClassVar

from gradewell._core.errors import RowError, warn, warn_of_unknown_options
from gradewell._core.scores import Metric, Outcome
from gradewell._core.values import Fields, as_text
from gradewell._data.conversation import Conversation, Turn, Turns, agent_turns_of, text_of
from gradewell._data.tools import Tool, ToolCall, invented, tools_of
from gradewell._data.transcripts import Transcript
from gradewell._evaluators.base import EMPTY
from gradewell._evaluators.judging.base import Rubric
from gradewell._evaluators.judging.judged import UNFINISHED, JudgedEvaluator, judged_metric
from gradewell._evaluators.judging.verdicts import TEXT, TEXTS
from gradewell._models.connection import Connection, ModelConfig
from gradewell._prompts.prompty import Prompty

_NUMBERS = {"type": "array", "items": {"type": "integer"}}
_NO_DEFINITIONS = "the row has no tool_definitions"
_NO_CALLS = "the agent called no tool"
_NO_RESULTS = "no tool call has a result"


def yes_or_no_metric(name: str) -> Metric:
    return Metric(name, low=0, high=1, threshold=1, style="judged", over_turns="worst")


class AgentEvaluator(JudgedEvaluator):
    """Shows its judge an agent's steps and tools, in one form whatever the row's format."""

    category = "agent"
    fails_invented_tools = False  # even where a judge could be asked

    def _why_skip(self, asked: Transcript, did: Transcript, tools: dict[str, Tool]) -> str | None:
        return UNFINISHED if did.is_unfinished else None

    def _properties(self, found: Fields, did: Transcript) -> Fields:
        """What the result says of the judge's findings."""
        return found

    def _read(self, text: str) -> Outcome:
        outcome = super()._read(text)
        score = outcome.scores[0]
        if score.value == self.metric.high == 1 and self.metric.higher_is_better:
            for key, faults in (score.details or {}).items():
                if faults and isinstance(faults, list):
                    raise RowError("unreadable", f'"score" cannot be 1 if "{key}" lists a fault.')
        return outcome

    def _use(self, prompt: Prompty, connection: Connection) -> None:
        super()._use(prompt, connection)
        read = dict.fromkeys([*type(self).optional_inputs, *self.optional_inputs])
        self.optional_inputs = tuple(name for name in read if name not in self.inputs)

    def _has_response(self, inputs: Fields) -> bool:
        return any(text_of(inputs.get(name)) for name in ("response", "tool_calls"))

    def _stands_alone(self, inputs: Fields) -> bool:
        return self._has_response(inputs) and super()._stands_alone(inputs)

    def _last_turn(self, inputs: Fields) -> Turn:
        last = self._turns(inputs, answered=False)[-1]
        return Turn(last.values, last.given, messages=last.messages)

    def _turns(self, inputs: Fields, *, answered: bool = True) -> Turns:
        """All that the agent did after each of the user's turns is one response."""
        turns = agent_turns_of(inputs["conversation"], answered=answered)
        tools = (
            inputs.get("tool_definitions") or Conversation(inputs["conversation"]).tool_definitions
        )
        values = inputs | {"tool_definitions": tools}
        return Turns(len(turns), lambda index: replace(turns[index], values=values))

    async def _score_turn(self, turn: Turn) -> Outcome:
        asked, did = turn.given, turn.done
        tools = tools_of(turn.values.get("tool_definitions"))
        if turn.is_empty and (lowest := self._lowest(EMPTY)):
            return lowest
        if "response" in self.inputs and not (did.reply or did.calls):
            raise RowError("input", "response is missing or empty")
        reason = self._why_skip(asked, did, tools)
        unknown = next((call.name for call in did.calls if invented(call, tools)), None)
        # No result will come for such a call, so waiting for one is no reason to skip the row.
        if unknown and (reason or self.fails_invented_tools):
            fault = f'The agent called "{unknown[:200]}", which is not in tool_definitions.'
            if lowest := self._lowest(fault):
                return lowest
        if reason:
            return Outcome([self.metric.skip(reason)])
        defined = ({k: v for k, v in asdict(tool).items() if v} for tool in tools.values())
        shown = {
            "query": asked.json_lines(),
            "response": did.json_lines(numbered=True) or None,
            "tool_definitions": "\n".join(map(as_text, defined)),
        }
        outcome = await self._ask(Turn(turn.values | shown), turn.images(self.all_inputs))
        score = outcome.scores[0]
        if details := score.details:
            found = {key: details.pop(key) for key in self.findings}
            score.details = self._properties(found, did) | details
        return outcome


class IntentResolutionEvaluator(AgentEvaluator):
    """How well the agent understood what the user wanted, and settled it, from 1 to 5."""

    keyword = "intent_resolution"
    is_usual = True
    metric = judged_metric("intent_resolution")
    inputs = ("query", "response")
    optional_inputs = ("tool_definitions",)
    rubric = "intent_resolution.prompty"


class TaskAdherenceEvaluator(AgentEvaluator):
    """Whether the agent kept to its task, its rules and its procedure: 1 or 0."""

    keyword = "task_adherence"
    is_usual = True
    metric = yes_or_no_metric("task_adherence")
    inputs = ("query", "response")
    optional_inputs = ("tool_definitions",)
    rubric = "task_adherence.prompty"

    def _set_threshold(self, threshold: float | None) -> None:
        """The Azure SDK ignores it, so scripts give 0, which would pass all, or an old 3 of 5."""
        if self.metric.high == 1 and threshold in (0, 2, 3, 4, 5):
            warn(f"Task adherence is 1 or 0 and passes at 1, so threshold={threshold} is ignored.")
            threshold = None
        super()._set_threshold(threshold)


class TaskCompletionEvaluator(AgentEvaluator):
    """Whether the user's task was done by the end of the whole conversation: 1 or 0.

    An honest failure is a 0 too. The properties have `task_requirements`, `delivered_outcome` and
    `completion_gaps`.
    """

    keyword = "task_completion"
    metric = yes_or_no_metric("task_completion")
    inputs = ("query", "response")
    optional_inputs = ("tool_definitions",)
    rubric = "task_completion.prompty"
    findings: ClassVar[Fields] = dict.fromkeys(
        ("task_requirements", "delivered_outcome", "completion_gaps"), TEXT
    )

    def __init__(
        self,
        model_config: ModelConfig = None,
        *,
        threshold: float | None = None,
        rubric: Rubric = None,
        weighted: bool = False,
        credential: Any = None,
        is_reasoning_model: bool = False,
        **unknown: object,
    ) -> None:
        """With one verdict for a conversation, it has no `turns` to choose a rule for."""
        warn_of_unknown_options(unknown, type(self))
        super().__init__(
            model_config,
            threshold=threshold,
            rubric=rubric,
            weighted=weighted,
            credential=credential,
            is_reasoning_model=is_reasoning_model,
        )

    def _only_turn(self, inputs: Fields) -> Turn:
        """All that follows a conversation's opening request is one response."""
        if only := super()._only_turn(inputs):
            return only
        opening, last = self._turns(inputs)[0].given, self._turns(inputs, answered=False)[-1]
        rest = [*last.given.entries, *last.done.entries][len(opening.entries) :]
        return Turn(last.values, opening, Transcript(rest), last.messages)


class ToolCallAccuracyEvaluator(AgentEvaluator):
    """Whether the agent called the right tools with the right arguments, from 1 to 5.

    It skips a row with no `tool_definitions`. If the agent called nothing, the judge says whether a
    call was needed. Calls in `response` are taken over `tool_calls`. The properties have
    `tool_calls_made_by_agent`, `correct_tool_calls_made_by_agent`, `per_tool_call_details`,
    `excess_tool_calls` and `missing_tool_calls`.
    """

    keyword = "tool_call_accuracy"
    is_usual = True
    metric = judged_metric("tool_call_accuracy")
    inputs = ("query",)
    optional_inputs = ("response", "tool_calls", "tool_definitions")
    rubric = "tool_call_accuracy.prompty"
    fails_invented_tools = True
    findings: ClassVar[Fields] = {
        "wrong_calls": _NUMBERS,
        "needless_calls": _NUMBERS,
        "failed_calls": _NUMBERS,
        "missing_tools": TEXTS,
    }

    def _why_skip(self, asked: Transcript, did: Transcript, tools: dict[str, Tool]) -> str | None:
        """An agent that calls nothing is judged too: a call may have been needed."""
        return _lack_of_definitions(did, tools)

    def _properties(self, found: Fields, did: Transcript) -> Fields:
        return _call_counts(found, did.calls)


def _lack_of_definitions(did: Transcript, tools: dict[str, Tool]) -> str | None:
    needs_none = did.calls and all(call.is_hosted for call in did.calls)
    return None if tools or needs_none else _NO_DEFINITIONS


def _numbered(calls: list[ToolCall], numbers: list[Any]) -> list[str]:
    """The names of the calls that a judge lists by number."""
    listed = set(map(as_text, numbers))
    return [call.name for number, call in enumerate(calls, 1) if str(number) in listed]


def _call_counts(found: Fields, calls: list[ToolCall]) -> Fields:
    """The SDK's counts, of the calls that the judge lists. They are None if it left a list out."""
    made = Counter(call.name for call in calls)
    properties: Fields = {
        "tool_calls_made_by_agent": len(calls),
        "correct_tool_calls_made_by_agent": None,
        "per_tool_call_details": None,
        "excess_tool_calls": None,
        "missing_tool_calls": None,
    }
    if not all(isinstance(listed, list) for listed in found.values()):
        return properties

    def among(*keys: str) -> Counter[str]:
        return Counter(_numbered(calls, [number for key in keys for number in found[key]]))

    correct = made - among("wrong_calls", "needless_calls")
    excess, errors = among("needless_calls"), among("failed_calls")
    missing = Counter(map(as_text, found["missing_tools"]))
    required = made - excess + missing
    return properties | {
        "correct_tool_calls_made_by_agent": correct.total(),
        "per_tool_call_details": [
            {
                "tool_name": name,
                "total_calls_required": required[name],
                "correct_calls_made_by_agent": correct[name],
                "correct_tool_percentage": correct[name] / (required[name] or 1),
                "tool_call_errors": errors[name],
                "tool_success_result": "pass" if 0 < correct[name] == required[name] else "fail",
            }
            for name in made + missing
        ],
        "excess_tool_calls": _by_tool(excess, "excess_count"),
        "missing_tool_calls": _by_tool(missing, "missing_count"),
    }


def _by_tool(counts: Counter[str], key: str) -> Fields:
    details = [{"tool_name": name, key: count} for name, count in counts.items()]
    return {"total": counts.total(), "details": details}


class ToolSelectionEvaluator(AgentEvaluator):
    """Whether the agent called the tools that were needed, and no others: 1 or 0.

    It skips a row with no `tool_definitions`. If the agent called nothing, the judge says whether a
    call was needed. The properties have `excessive_tools_list` and `missing_tools_list`, the counts
    `correct_tool_selections`, `wrong_tool_selections`, `excessive_tools_used` and `missing_tools`,
    and `tool_selection_accuracy`, from 0 to 100.
    """

    keyword = "tool_selection"
    metric = yes_or_no_metric("tool_selection")
    inputs = ("query",)
    optional_inputs = ("response", "tool_calls", "tool_definitions")
    rubric = "tool_selection.prompty"
    fails_invented_tools = True
    findings: ClassVar[Fields] = {"needless_calls": _NUMBERS, "missing_tools": TEXTS}

    def _why_skip(self, asked: Transcript, did: Transcript, tools: dict[str, Tool]) -> str | None:
        return _lack_of_definitions(did, tools)

    def _properties(self, found: Fields, did: Transcript) -> Fields:
        if not all(isinstance(listed, list) for listed in found.values()):
            return {}
        needless, missing = _numbered(did.calls, found["needless_calls"]), found["missing_tools"]
        correct = len(did.calls) - len(needless)
        return {
            "correct_tool_selections": correct,
            "wrong_tool_selections": len(needless),
            "excessive_tools_used": len(needless),
            "excessive_tools_list": needless,
            "missing_tools": len(missing),
            "missing_tools_list": missing,
            "tool_selection_accuracy": _percent(correct, len(did.calls)),
        }


class ToolInputAccuracyEvaluator(AgentEvaluator):
    """Whether every argument of the agent's tool calls is right: 1 or 0.

    It skips a row with no `tool_definitions` or no call. The properties have the
    `incorrect_parameters`, the counts `total_parameters_passed` and `correct_parameters_passed`,
    and `parameter_extraction_accuracy`, from 0 to 100.
    """

    keyword = "tool_input_accuracy"
    metric = yes_or_no_metric("tool_input_accuracy")
    inputs = ("query",)
    optional_inputs = ("response", "tool_calls", "tool_definitions")
    rubric = "tool_input_accuracy.prompty"
    fails_invented_tools = True
    findings: ClassVar[Fields] = {"incorrect_parameters": TEXTS}

    def _why_skip(self, asked: Transcript, did: Transcript, tools: dict[str, Tool]) -> str | None:
        return _lack_of_definitions(did, tools) if did.calls else _NO_CALLS

    def _properties(self, found: Fields, did: Transcript) -> Fields:
        if not isinstance(wrong := found["incorrect_parameters"], list):
            return {}
        total = sum(len(c.arguments) if isinstance(c.arguments, dict) else 1 for c in did.calls)
        correct = max(0, total - len(wrong))
        return found | {
            "total_parameters_passed": total,
            "correct_parameters_passed": correct,
            "parameter_extraction_accuracy": _percent(correct, total),
        }


def _percent(part: int, whole: int) -> float:
    """As the SDK gives it, for which none out of none is 100."""
    return round(100 * part / whole, 2) if whole else 100.0


class ToolCallSuccessEvaluator(AgentEvaluator):
    """Whether every tool call ran without a technical failure: 1 or 0.

    It skips a row in which no call has a result. The properties name the `failed_tools`.
    """

    keyword = "tool_call_success"
    metric = yes_or_no_metric("tool_call_success")
    inputs = ("response",)
    optional_inputs = ("tool_definitions",)
    rubric = "tool_call_success.prompty"
    findings: ClassVar[Fields] = {"failed_tools": TEXTS}

    def _why_skip(self, asked: Transcript, did: Transcript, tools: dict[str, Tool]) -> str | None:
        return None if any(call.result for call in did.calls) else _NO_RESULTS

    def _properties(self, found: Fields, did: Transcript) -> Fields:
        names = found["failed_tools"]  # which the SDK gives as one text
        return (
            {"failed_tools": ", ".join(map(as_text, names))} if isinstance(names, list) else found
        )


class ToolOutputUtilizationEvaluator(AgentEvaluator):
    """Whether the agent was faithful to what its tools returned: 1 or 0.

    It skips a row that is unfinished or has no result to read. The properties list the
    `faulty_details`.
    """

    keyword = "tool_output_utilization"
    metric = yes_or_no_metric("tool_output_utilization")
    inputs = ("query", "response")
    optional_inputs = ("tool_definitions",)
    rubric = "tool_output_utilization.prompty"
    findings: ClassVar[Fields] = {"faulty_details": TEXTS}

    def _why_skip(self, asked: Transcript, did: Transcript, tools: dict[str, Tool]) -> str | None:
        has_results = asked.results or did.results
        return super()._why_skip(asked, did, tools) if has_results else _NO_RESULTS


# The Azure SDK has them by these names.
_TaskCompletionEvaluator = TaskCompletionEvaluator
_ToolInputAccuracyEvaluator = ToolInputAccuracyEvaluator
_ToolSelectionEvaluator = ToolSelectionEvaluator
_ToolCallSuccessEvaluator = ToolCallSuccessEvaluator
_ToolOutputUtilizationEvaluator = ToolOutputUtilizationEvaluator
