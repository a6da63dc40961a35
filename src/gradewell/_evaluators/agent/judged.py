"""The judged measures of an agent. Their substance is in rubrics/."""

from typing import ClassVar

from gradewell._core.errors import warn
from gradewell._core.scores import Outcome
from gradewell._core.values import Fields, as_text
from gradewell._data.tools import Tool
from gradewell._data.transcripts import Transcript
from gradewell._evaluators.agent import call_counts
from gradewell._evaluators.agent.base import TEXTS, AgentEvaluator, yes_or_no_metric
from gradewell._evaluators.judged import judged_metric

_NO_CALL = "the agent called no tool"
_NO_RESULTS = "no tool call has a result"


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


class ToolCallAccuracyEvaluator(AgentEvaluator):
    """Whether the agent called the right tools with the right arguments, from 1 to 5."""

    keyword = "tool_call_accuracy"
    is_usual = True
    metric = judged_metric("tool_call_accuracy")
    inputs = ("query",)
    optional_inputs = ("response", "tool_calls", "tool_definitions")
    rubric = "tool_call_accuracy.prompty"
    findings = call_counts.FINDINGS

    def _why_skip(self, asked: Transcript, did: Transcript, tools: dict[str, Tool]) -> str | None:
        for call in did.calls:
            if call.name not in tools and not call.is_hosted:
                return f'tool_definitions has no "{call.name}"'
        return None if did.calls else _NO_CALL

    def _over_turns(self, turns: list[Outcome]) -> Outcome:
        """A mean of the other turns would hide an invented tool, even from a gate."""
        outcome = super()._over_turns(turns)
        for turn in turns:
            score = turn.scores[0]
            if score.status == "skipped" and score.reason != _NO_CALL:
                return outcome if outcome.first_failure else turn
        return outcome

    def _properties(self, found: Fields, did: Transcript) -> Fields:
        return call_counts.counted(found, did.calls)


class ToolCallSuccessEvaluator(AgentEvaluator):
    """Whether every tool call ran without a technical failure: 1 or 0."""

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
    """Whether the agent was faithful to what its tools returned: 1 or 0."""

    keyword = "tool_output_utilization"
    metric = yes_or_no_metric("tool_output_utilization")
    inputs = ("query", "response")
    optional_inputs = ("tool_definitions",)
    rubric = "tool_output_utilization.prompty"
    findings: ClassVar[Fields] = {"faulty_details": TEXTS}

    def _why_skip(self, asked: Transcript, did: Transcript, tools: dict[str, Tool]) -> str | None:
        has_results = asked.results or did.results
        return super()._why_skip(asked, did, tools) if has_results else _NO_RESULTS


# The Azure SDK exports them by these names.
_ToolCallSuccessEvaluator = ToolCallSuccessEvaluator
_ToolOutputUtilizationEvaluator = ToolOutputUtilizationEvaluator
