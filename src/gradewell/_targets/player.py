"""A row's live conversation, played as one step of a run."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from statistics import fmean
from typing import Any, Protocol

import msgspec

from gradewell._core.errors import RowError
from gradewell._core.scores import Failure, Outcome, Usage
from gradewell._core.secrets import is_watching, masked
from gradewell._core.values import Fields, compact_json, is_blank
from gradewell._data.binding import Binding
from gradewell._data.conversation import text_of
from gradewell._data.input_names import RETRIEVED, SPELLINGS
from gradewell._data.namespaces import TEXT_PLACES, TOOL_PLACES
from gradewell._data.recorded import last_reply
from gradewell._data.scripts import ENDED_BY, LiveColumns
from gradewell._data.transcripts import Transcript
from gradewell._data.transcripts.formats import Held
from gradewell._data.transcripts.openai_chat import written_call
from gradewell._targets.dialogue import Dialogue, TurnInputs, messages_added, spoken
from gradewell._targets.simulated_user import SimulatedUser

# Of the outputs of the last turn, these would be mistaken for the whole conversation's.
_DROPPED = (*SPELLINGS["conversation"], "usage", "usage_metadata")
_JOINED: dict[str, Callable[[list[float]], float]] = {
    **dict.fromkeys(("prompt_tokens", "completion_tokens", "total_tokens", "cost"), sum),
    **dict.fromkeys(("latency_seconds", "first_text_seconds"), fmean),
}


class Host(Protocol):
    """What a run lends to one conversation."""

    @property
    def ask(self) -> Callable[[Fields], Awaitable[Outcome]]:
        """Calls the target once."""

    async def as_user(self, write: Callable[[], Awaitable[str | None]]) -> str | None:
        """Call the simulated user, whose time and tokens are not the target's."""

    async def keep(self, progress: str) -> None:
        """Store the finished turns."""

    async def kept(self) -> str:
        """What an earlier attempt at the run stored, or ""."""


class _Progress(Dialogue):
    replies: list[Outcome] = []  # noqa: RUF012 (a Struct copies its default)


@dataclass(frozen=True)
class Player:
    """Plays the rows that have turns or a task against a run's target."""

    columns: LiveColumns
    inputs: TurnInputs
    binding: Binding
    mapped: Mapping[str, str]  # as `messages_added` takes it
    user: SimulatedUser | None

    def single_turn(self, row: Fields) -> Fields:
        """The inputs for a row that is asked once. A target that needs a history gets a new one."""
        if is_blank(query := row.get(self.columns.query)):
            self.columns.refuse_broken(row)
            return self.binding.inputs(row, None)
        offered = self.inputs.offered(Dialogue(messages=[{"role": "user", "content": query}]))
        lacking = {name: value for name, value in offered.items() if is_blank(row.get(name))}
        return self.binding.inputs(row | lacking, None)

    async def play(self, row: Fields, host: Host) -> Outcome:
        # An app that keeps a session may have lost it, or have seen the turn that was cut short.
        can_go_on = not self.inputs.takes("session_id")
        kept = await host.kept() if can_go_on else ""
        so_far = msgspec.json.decode(kept, type=_Progress) if kept else _Progress()
        opening, task, persona = self.columns.script(row)
        shown = self.columns.shown(row, self.binding.sources)
        ending = "script"

        async def user() -> str | None:
            nonlocal ending
            if not (task and (model := self.user)):
                return None
            heard = spoken(so_far.messages)
            message = await host.as_user(lambda: model.next_message(task, persona, heard))
            ending = "task_done" if message is None else "max_turns"
            return message if so_far.turns < model.max_turns else None

        async def app() -> list[Fields]:
            offered = self.inputs.offered(so_far)
            offered[self.columns.query] = offered["query"]
            reply = await host.ask(self.inputs.of_turn(self.binding, shown, offered))
            so_far.replies.append(reply)
            if failure := reply.failure:
                raise RowError(failure.kind, failure.message, failure.raw)
            return messages_added(reply.output or {}, so_far.turns + 1, self.mapped)

        async def keep() -> None:
            # Once masked, a secret that the user had told would pass for the app's own leak.
            if can_go_on and masked(opening) == opening:
                await host.keep(compact_json(masked(so_far)))

        try:
            await so_far.play(opening, user, app, keep)
        except RowError as error:
            transcript = _transcript(so_far)
            return Outcome(output=transcript, failure=Failure.of(error), usage=_usage(so_far))
        return Outcome(
            output=_outputs(so_far) | {ENDED_BY: ending},
            usage=_usage(so_far),
            seconds=_mean([each.seconds for each in so_far.replies]),
            cut_off=any(each.cut_off for each in so_far.replies),
            first_text_seconds=_mean([each.first_text_seconds for each in so_far.replies]),
        )


def _transcript(played: Dialogue) -> Fields:
    return {"conversation": {"messages": played.messages}, "session_id": played.session_id}


def _outputs(played: _Progress) -> Fields:
    """The last turn's, with the conversation and all of its calls."""
    turns = [each.output or {} for each in played.replies]
    outputs = {name: value for name, value in turns[-1].items() if name not in _DROPPED}
    for name in _JOINED.keys() & outputs.keys():
        values: list[Any] = [each.get(name) for each in turns]
        if all(isinstance(each, int | float) for each in values):
            outputs[name] = _JOINED[name](values)
    if is_watching():  # a secret may have leaked beside any reply
        told = (*_DROPPED, *_JOINED, *TEXT_PLACES, *TOOL_PLACES, *RETRIEVED, "context", "query")
        earlier = [{k: v for k, v in each.items() if k not in told} for each in turns[:-1]]
        outputs |= {"earlier_outputs": earlier} if any(earlier) else {}
    asked = [each for each in spoken(played.messages) if each["role"] == "user"]
    said = played.messages[-1].get("content")
    outputs["query"] = text_of(asked[-1]["content"])
    outputs["response"] = said if isinstance(said, str | dict) else last_reply(played.messages)
    if calls := Transcript.of(Held(played.messages).read()).calls:
        outputs["tool_calls"] = list(map(written_call, calls))
    return outputs | _transcript(played)


def _usage(played: _Progress) -> Usage | None:
    used = [each.usage for each in played.replies if each.usage]
    return Usage.total(used) if used else None


def _mean(seconds: list[float | None]) -> float | None:
    known = [each for each in seconds if each is not None]
    return fmean(known) if known else None
