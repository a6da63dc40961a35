"""What an agent was asked and what it did, as a row gives them and as a judge is shown them."""

from collections.abc import Iterable
from dataclasses import asdict
from itertools import count, groupby

from gradewell._core.errors import RowError
from gradewell._core.values import Fields, as_text
from gradewell._data.conversation import text_of
from gradewell._data.tools import Tool
from gradewell._data.transcripts import Said, Transcript, calls_in, said_by, transcript_in


def steps_of(inputs: Fields, name: str, role: str) -> Transcript:
    """A value that holds no messages is one message from `role`."""
    value = inputs.get(name)
    found = value if isinstance(value, Transcript) else transcript_in(value, name)
    if found:
        return found
    text = text_of(value)
    return Transcript([Said(role, text)] if text.strip() else [])


def response_of(inputs: Fields) -> Transcript:
    """The calls in the response, if it has any, are taken over `tool_calls`."""
    did = steps_of(inputs, "response", "assistant")
    if did.calls:
        return did
    calls = inputs.get("tool_calls")
    # An agent that crashed must not pass for one that chose to call nothing.
    if not did.reply and (calls is None or not as_text(calls).strip()):
        raise RowError("input", "response is missing or empty, and there are no tool_calls")
    return Transcript([*calls_in(calls, "tool_calls"), *did.entries])


def exchanges_in(whole: Transcript) -> list[tuple[Transcript, Transcript]]:
    """For each time that the user speaks: all until then, and what the agent did about it."""
    exchanges: list[tuple[Transcript, Transcript]] = []
    end = 0
    for is_user, run in groupby(whole.entries, lambda entry: said_by(entry, "user")):
        entries = list(run)
        end += len(entries)
        if is_user:
            exchanges.append((Transcript(whole.entries[:end]), Transcript([])))
        elif exchanges:
            exchanges[-1][1].entries.extend(entries)
    return exchanges


def shown_steps(steps: Transcript, *, numbered: bool = False) -> str:
    """A line of JSON each, so that no text can pass for another speaker's, or for a result."""
    numbers = count(1)
    return "\n".join(
        as_text({entry.role: entry.text})
        if isinstance(entry, Said)
        else as_text(({"call": next(numbers)} if numbered else {}) | entry.shown)
        for entry in steps.entries
    )


def shown_tools(tools: Iterable[Tool]) -> str:
    return "\n".join(as_text({k: v for k, v in asdict(tool).items() if v}) for tool in tools)
