"""A row's values as plain text, above all what was asked, and the response that was scored."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from typing import Any, NamedTuple

from gradewell._core.errors import InputError, RowError
from gradewell._core.spec import RunSpec
from gradewell._core.values import Fields, as_text
from gradewell._data.conversation import Conversation, text_of, user_turns
from gradewell._data.input_names import RETRIEVED, guess_roles, role_of, spellings_of
from gradewell._data.mapping import Origin, Reference, parse_reference
from gradewell._data.namespaces import BARE_OUTPUT
from gradewell._data.paths import MISSING, look_up
from gradewell._data.scripts import is_played
from gradewell._data.tools import IMAGE_PARTS
from gradewell._data.transcripts import Transcript, openai_chat
from gradewell._data.transcripts.formats import are_surely_messages, held_in, read_item


class Excerpt(NamedTuple):
    label: str  # the column or the output that it is from
    text: str


def mapped_to(spec: RunSpec, role: str) -> Iterator[Reference]:
    """Where a run's steps were told to find an input, under whatever name each takes it."""
    for mapping in spec.mappings.values():
        for name, value in mapping.items():
            if name in spellings_of(role) or role_of(name) == role:
                with suppress(InputError):  # a mapping that no step used was never checked
                    yield from filter(None, [parse_reference(value)])


class Excerpts:
    """Finds them by the run's mapping first, and then by their names."""

    def __init__(self, spec: RunSpec) -> None:
        roles = ("query", "conversation")
        names = [name for role in roles for name in spellings_of(role)]
        if "query" not in spec.data.columns:  # a guess is slow among thousands of columns
            names += filter(None, [guess_roles(spec.data.columns, has_responses=True).get("query")])
        self._has_target = spec.target is not None
        self._asked = [each for role in roles for each in mapped_to(spec, role)]
        self._asked += [Reference("data", name) for name in names]
        self._responses = list(mapped_to(spec, "response"))
        held = (name for name in ("context", *RETRIEVED) if name in spec.data.columns)
        self._contexts = [*mapped_to(spec, "context"), *(Reference("data", n) for n in held)]
        self._truths = list(mapped_to(spec, "ground_truth"))
        self._truths += [Reference("data", name) for name in spellings_of("ground_truth")]

    def asked(self, fields: Fields, output: Fields) -> Excerpt:
        """The query or the user's turns; failing those, the first other column that is no id."""
        if is_played(output):
            return Excerpt("query", "\n".join(user_turns(output["conversation"])))
        for reference in self._asked:
            if text := _asked(self._value(reference, fields, output)):
                return Excerpt("query", text)
        response = self.response(fields, output).label
        others = (name for name in fields if name[-2:].lower() != "id" and name != response)
        return next((Excerpt(name, _asked(fields[name])) for name in others), Excerpt("query", ""))

    def users_words(self, fields: Fields, output: Fields) -> Excerpt:
        """What was asked, without the replies that a conversation holds."""
        for reference in () if is_played(output) else self._asked:
            value = self._value(reference, fields, output)
            if value is not MISSING and (text := users_words(value)):
                return Excerpt("query", text)
        return self.asked(fields, output)

    def context(self, fields: Fields, output: Fields) -> str:
        """What the target retrieved, or else the data's context."""
        own = (output[name] for name in ("context", *RETRIEVED) if name in output)
        given = (self._value(each, fields, output) for each in self._contexts)
        return next(filter(None, map(_text, chain(own, given))), "")

    def response(self, fields: Fields, output: Fields) -> Excerpt:
        """A mapped text, or the target's response, or else the data's."""
        for reference in self._responses:
            if (value := self._value(reference, fields, output)) is not MISSING:
                return Excerpt(reference.path, _text(value))
        origin: Origin = "data"
        names = spellings_of("response")
        if self._has_target:  # so the data's own column is not what was scored
            origin, names = "target", (*names, BARE_OUTPUT, *list(output)[:1])
        found = (
            Excerpt(n, _text(self._value(Reference(origin, n), fields, output))) for n in names
        )
        return next((each for each in found if each.text), Excerpt("", ""))

    def last_reply(self, fields: Fields, output: Fields) -> str:
        """Of the row's conversation, if it has one."""
        talks = (_conversation(self._value(each, fields, output)) for each in self._asked)
        return next((talk.replies[-1][2].text for talk in talks if talk and talk.replies), "")

    def truth(self, fields: Fields, output: Fields) -> str:
        """The expected answer, if the row has one."""
        return next(filter(None, (_text(self._value(r, fields, output)) for r in self._truths)), "")

    def _value(self, reference: Reference, fields: Fields, output: Fields) -> Any:
        origin, path = reference
        places = []
        if origin != "data":  # with no target, the data is an earlier run's result
            places += [(output, path) if self._has_target else (fields, f"outputs.{path}")]
        if origin != "target":
            places += [(fields, path), (fields, f"item.{path}")]
        return next((v for place in places if (v := look_up(*place)) is not MISSING), MISSING)


def users_words(value: Any) -> str:
    """A query, or the user's turns of a conversation, on one line."""
    if not isinstance(value, str) or value.lstrip().startswith(("{", "[")):
        with suppress(RowError):  # if it is no conversation, the whole value is the query
            value = user_turns(value)
    return " ".join(text_of(value).split())


def _conversation(value: Any) -> Conversation | None:
    is_text = isinstance(value, str) and not value.lstrip().startswith(("{", "["))
    with suppress(RowError):
        return None if is_text or value is MISSING else Conversation(value)
    return None


def _asked(value: Any) -> str:
    """Without a system message, which would make all rows look alike."""
    talk = _conversation(value)
    turns = (said.text for each in talk.requests for said in talk.asked(each)) if talk else ()
    return "\n".join(turns) or _text(value)


def _text(value: Any) -> str:
    if value is MISSING:
        return ""
    held = held_in(value)
    return text_of(held.items if held.key else value)


def readable(value: Any) -> str:
    """All of a value: messages as a transcript, lists as paragraphs, and fields line by line."""
    if isinstance(value, list) and value:
        return "\n\n".join(map(readable, value))
    if not isinstance(value, dict) or not value:
        return as_text(value)
    if value.get("type") in IMAGE_PARTS:
        return text_of(value)
    if not value.keys() >= {"role", "content"} and are_surely_messages(
        messages := read_item(value)
    ):
        return Transcript.of(messages).text
    is_message = isinstance(value.get("role"), str)
    lines = [text_of(value)] if is_message else []
    for key, item in value.items():
        if not is_message or key not in ("role", *openai_chat.BODY):
            lines.append(readable(item) if key == "messages" else f"{key}: {readable(item)}")
    return "\n".join(lines)
