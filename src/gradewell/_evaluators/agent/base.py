"""Evaluators that show a judge an agent's steps."""

from gradewell._core.chat import ChatReply
from gradewell._core.errors import RowError
from gradewell._core.loops import gather_all
from gradewell._core.scores import Metric, Outcome
from gradewell._core.values import Fields
from gradewell._data.conversation import messages_of, noted_in, text_of
from gradewell._data.tools import Tool, tools_of
from gradewell._data.transcripts import Transcript, read_messages
from gradewell._evaluators.agent.steps import (
    exchanges_in,
    response_of,
    shown_steps,
    shown_tools,
    steps_of,
)
from gradewell._evaluators.base import settle
from gradewell._evaluators.judged import UNFINISHED, JudgedEvaluator
from gradewell._models.connection import Connection
from gradewell._prompts.prompty import Prompty

TEXTS = {"type": "array", "items": {"type": "string"}}


def yes_or_no_metric(name: str) -> Metric:
    return Metric(name, low=0, high=1, threshold=1, style="judged")


class AgentEvaluator(JudgedEvaluator):
    """Its rubric gets `query`, `response` and `tool_definitions` in one form, from any format."""

    category = "agent"

    def _why_skip(self, asked: Transcript, did: Transcript, tools: dict[str, Tool]) -> str | None:
        return UNFINISHED if did.is_unfinished else None

    def _properties(self, found: Fields, did: Transcript) -> Fields:
        """What the result says of the judge's findings."""
        return found

    def _read(self, reply: ChatReply) -> Outcome:
        outcome = super()._read(reply)
        score = outcome.scores[0]
        if score.value == self.metric.high == 1 and self.metric.higher_is_better:
            for key, faults in (score.details or {}).items():
                if faults and isinstance(faults, list):
                    raise RowError("unreadable", f'"score" cannot be 1 if "{key}" lists a fault.')
        return outcome

    def _use(self, prompt: Prompty, judge: Connection) -> None:
        super()._use(prompt, judge)
        read = dict.fromkeys([*type(self).optional_inputs, *self.optional_inputs])
        self.optional_inputs = tuple(name for name in read if name not in self.inputs)

    async def score(self, inputs: Fields) -> Outcome:
        conversation = inputs.get("conversation")
        has_response = any(text_of(inputs.get(name)) for name in ("response", "tool_calls"))
        if not conversation or (has_response and self._stands_alone(inputs)):
            return await self._score_turn(inputs)
        whole = read_messages(messages_of(conversation), "conversation")
        if system := text_of(noted_in(conversation, "system")):  # where Anthropic's format has it
            whole.entries[:0] = steps_of({"system": system}, "system", "system").entries
        if not inputs.get("tool_definitions"):
            inputs = inputs | {"tool_definitions": noted_in(conversation, "tools")}
        exchanges = exchanges_in(whole)
        if has_response and exchanges:  # such as a target's: it is graded, not what is on record
            return await self._score_turn(inputs | {"query": exchanges[-1][0]})
        turns = [
            inputs | {"query": asked, "response": did} for asked, did in exchanges if did.entries
        ]
        if not turns:
            raise RowError("input", "the conversation has no assistant reply to a user message")
        scoring = [settle(self.metrics, self._score_turn(turn)) for turn in turns]
        return self._over_turns(await gather_all(scoring))

    async def _score_turn(self, inputs: Fields) -> Outcome:
        asked, did = steps_of(inputs, "query", "user"), response_of(inputs)
        tools = tools_of(inputs.get("tool_definitions"))
        if "response" in self.inputs and not (did.reply or did.calls):
            raise RowError("input", "response is missing or empty")
        if reason := self._why_skip(asked, did, tools):
            return Outcome([self.metric.skip(reason)])
        shown = {
            "query": shown_steps(asked),
            "response": shown_steps(did, numbered=True),
            "tool_definitions": shown_tools(tools.values()),
        }
        outcome = await self._judge(inputs | shown)
        score = outcome.scores[0]
        if details := score.details:
            found = {key: details.pop(key) for key in self.findings}
            score.details = self._properties(found, did) | details
        return outcome
