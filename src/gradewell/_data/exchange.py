"""A row as one exchange, for the evaluators that answer for all of it and not turn by turn."""

from typing import NamedTuple

from gradewell._core.values import Fields, is_blank
from gradewell._data.conversation import Conversation, Turn
from gradewell._data.transcripts import Entry, Said, Transcript, is_assistants, said_by


class Exchange(NamedTuple):
    """All that was said and called, in order."""

    history: list[Entry]  # what the application was given, with any replies that are not its own
    own: list[Entry]  # from then on, with the user's further messages

    @classmethod
    def of(cls, inputs: Fields) -> "Exchange":
        """`inputs` has a conversation, a response or both, and a target's `outputs` if any."""
        conversation, outputs = inputs.get("conversation"), inputs.get("outputs")
        turn = Turn(inputs)
        if is_blank(conversation):
            return cls(turn.given.entries, turn.steps.entries)
        whole = Conversation.understood(conversation).entries
        has_user = any(said_by(entry, "user") for entry in whole)
        asked = [] if has_user and is_blank(inputs.get("query")) else _new(turn.given, whole)
        if inputs.get("response") is None and is_blank(inputs.get("tool_calls")):
            if not any(map(is_assistants, whole)):
                return cls(whole, turn.steps.entries)  # which raises, as nothing answers
            return cls([], [*whole, *asked] if has_user else [*asked, *whole])
        if outputs and conversation not in outputs.values():  # the target answered it anew
            return cls([*whole, *asked], turn.steps.entries)
        before = [*whole, *asked] if has_user else [*asked, *whole]
        return cls([], [*before, *_new(turn.steps, whole)])

    @property
    def entries(self) -> list[Entry]:
        return [*self.history, *self.own]

    def words_of(self, role: str) -> list[str]:
        entries = self.own if role == "assistant" else self.entries
        return [entry.text for entry in entries if isinstance(entry, Said) and entry.role == role]


def _new(more: Transcript, known: list[Entry]) -> list[Entry]:
    def key(entry: Entry) -> object:
        return entry if isinstance(entry, Said) else entry.wording

    seen = set(map(key, known))
    return [entry for entry in more.entries if key(entry) not in seen]
