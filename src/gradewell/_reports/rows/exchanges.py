"""What a judge was sent and what it replied, put together again from a stored run."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import msgspec

from gradewell._core.chat import ChatMessage
from gradewell._core.scores import INSTRUCTIONS, Outcome
from gradewell._core.spec import StepSpec
from gradewell._data.conversation import text_of

_LEVEL = re.compile(r"^[-* ]*(\d{1,3}(?: ?(?:-|to) ?\d{1,3})?)(?:, ([\w ]{1,20}))?: (.+)$", re.M)
_HEADING = re.compile(r"^#+ *(.+)$", re.M)
_FENCE_END = re.compile(r"^</[\w -]+-[0-9a-f]{8}>$", re.M)
_FENCED_WORDS = re.compile(r"\n<(words-[0-9a-f]{8})>\n(.*)\n</\1>")  # a scale may refer to them


class Exchange(NamedTuple):
    metric: str  # of the score that holds it
    turn: int | None  # counted from 1
    part: str  # which of a score's several calls, such as a pairwise order
    model: str | None
    sent: list[ChatMessage]
    reply: str


def exchanges_of(step: StepSpec, outcome: Outcome) -> list[Exchange]:
    found = []
    for score in outcome.scores:
        numbered = enumerate(score.turns, 1) if score.turns else [(None, score)]
        for turn, each in numbered:
            for part, record in _records(each.details or {}):
                sent, replies = _messages(record, step)
                reply = text_of([message.get("content") for message in replies])
                found.append(Exchange(score.metric, turn, part, record.get("model"), sent, reply))
    return found


def _records(details: dict[str, Any], name: str = "") -> Iterator[tuple[str, dict[str, Any]]]:
    """A rubric's are in the Azure SDK's form, and a grader's in OpenAI's."""
    if "sample_input" in details or {"input", "output", "model"} <= details.keys():
        yield "" if name == "sample" else name, details
        return
    for key, value in details.items():
        if isinstance(value, dict):
            yield from _records(value, key)


def _messages(record: dict[str, Any], step: StepSpec) -> tuple[list[ChatMessage], ...]:
    if "sample_input" not in record:
        return _listed(record["input"]), _listed(record["output"])
    opening = step.instructions.get(record.get(INSTRUCTIONS, ""), [])
    return opening + _listed(record["sample_input"]), _listed(record.get("sample_output"))


def _listed(value: Any) -> list[ChatMessage]:
    """A user's own evaluator may put anything under these names."""
    try:
        value = msgspec.json.decode(value) if isinstance(value, str) else value
        messages = msgspec.convert(value, list[ChatMessage])
    except msgspec.DecodeError:
        return [{"role": "user", "content": value}]
    return [message | {"role": str(message.get("role"))} for message in messages]


def instructions_for(metric: str, exchanges: Sequence[Exchange]) -> str:
    """What the judge was told: the system messages, and what follows the last fenced text.

    One call may serve several metrics.
    """
    own = [each for each in exchanges if each.metric == metric] or exchanges
    sent = own[0].sent if own else []
    told = [each.get("content") for each in sent if each["role"] == "system"]
    asked = text_of(sent[-1].get("content")) if sent else ""
    _, *after_fences = _FENCE_END.split(_FENCED_WORDS.sub(r" \2", asked))
    return text_of([*told, *(text.strip() for text in after_fences[-1:])])


def levels_in(instructions: str, metric: str) -> list[tuple[str, str]]:
    """The lines that say what a score means, such as "3: Clear", if there is one such list."""
    _, *sections = _HEADING.split(instructions)
    own = dict(zip(sections[::2], sections[1::2], strict=True)).get(metric, instructions)
    levels = [
        (level, f"{name}. {text}" if name else text) for level, name, text in _LEVEL.findall(own)
    ]
    return levels if len(dict(levels)) == len(levels) > 1 else []
