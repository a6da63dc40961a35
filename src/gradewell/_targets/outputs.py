"""What a target returned, as outputs: and whether it is an answer at all, or only a failure."""

import re
from datetime import timedelta
from pathlib import PurePath
from typing import Any
from uuid import UUID

from gradewell._core.errors import RowError, describe_error
from gradewell._core.secrets import hidden
from gradewell._core.user_code.returned import ERRORS, discard, is_error, no_data, own_text
from gradewell._core.values import Fields, as_text, is_blank, one_line, to_json_value
from gradewell._data.input_names import SPELLINGS
from gradewell._data.namespaces import BARE_OUTPUT, TEXT, TEXT_PLACES, TOOL_PLACES
from gradewell._data.paths import MISSING, look_up
from gradewell._models import endings
from gradewell._models.problems import RAW_LIMIT

ANSWERS = (*SPELLINGS["response"], TEXT, BARE_OUTPUT)
_STATUSES = ("status", "status_code", "statusCode", "code")
_EXCUSES = (*_STATUSES, "message", "detail", "reason", "title")
_BAD_STATUS = re.compile(r"[45]\d\d|error|failed|timeout", re.IGNORECASE)

# An object is stored as this mark, so that whatever reads it later can tell that it is no text.
_MARK = re.compile(r"<unreadable (\S+) object>")


def as_outputs(returned: object) -> Fields:
    """A dict's entries, and any other value as "output"."""
    if isinstance(returned, BaseException):
        raise RowError("exception", f"the target returned {describe_error(returned)}")
    output = to_json_value(returned, _mark)
    if not isinstance(output, dict):
        return {BARE_OUTPUT: output}
    if not object_in(output):
        return output
    answers = {key: output[key] for key in ANSWERS if key in output}
    return dict(to_json_value(returned, _text_or_mark)) | answers


def _mark(value: object) -> str:
    if isinstance(value, UUID | PurePath | timedelta):
        return str(value)
    return f"<unreadable {discard(value)} object>"


def _text_or_mark(value: object) -> str:
    """Beside the answer, an object that has a text of its own is stored as that."""
    if isinstance(value, BaseException):
        return f"{_mark(value)} {describe_error(value)}"
    return _mark(value) if (text := own_text(value)) is None else text


def object_in(value: Any) -> str | None:
    """The type of an object that stood somewhere in an output."""
    if isinstance(value, str):
        return match[1] if (match := _MARK.match(value)) else None
    items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return next(filter(None, map(object_in, items)), None)


def require_answer(output: Fields) -> None:
    """Raise a RowError if a reply holds no answer. An empty one is an answer, and a bad one."""
    refuse_failure(output)
    answers = (look_up(output, place) for place in TEXT_PLACES)
    answer = next((each for each in answers if each is not MISSING), MISSING)
    if kind := object_in(answer):
        raise no_data("target", kind, "text, or a dict of plain values")
    if not output or (answer is None and not _has_calls(output)):
        what = "None" if output == {BARE_OUTPUT: None} else excerpt(output)
        raise RowError("unreadable", f"the target returned no answer, only {what}")


def refuse_failure(reply: Fields) -> None:
    """Raise a RowError if the application says that it failed: by an error, or by its status."""
    answers = [reply[key] for key in ANSWERS if key in reply]
    is_empty = bool(answers) and all(map(is_blank, answers)) and not _has_calls(reply)
    for key in (*ERRORS, "errors") if is_empty else ERRORS:  # an answer may be about errors
        if (error := reply.get(key)) and is_error(error):
            said = excerpt(_MARK.sub("", error) if isinstance(error, str) else error)
            raise RowError("exception", f"the target returned an error: {said}", _raw(reply))
    match reply:
        case {"choices": [{"finish_reason": str(reason)}, *_]} if reason != "stop":  # a model's
            endings.require_answer(endings.ending_of(reason), "the target's reply", _raw(reply))
    statuses = [reply[key] for key in _STATUSES if key in reply]
    if not (statuses or is_empty):
        return
    others = (value for key, value in reply.items() if key not in _EXCUSES)
    is_bare = not any(value and isinstance(value, str | list | dict) for value in others)
    if (
        (is_bare and any(status in range(400, 600) for status in statuses))
        or (is_empty and any(_BAD_STATUS.fullmatch(str(status)) for status in statuses))
        or (is_empty and False in (reply.get("ok"), reply.get("success")))
        or any(reply.get(key) in range(500, 600) for key in ("status_code", "statusCode"))
    ):
        said = excerpt(reply)
        raise RowError("exception", f"the target returned no answer, only {said}", _raw(reply))


def _has_calls(reply: Fields) -> bool:
    return any(look_up(reply, place) not in (MISSING, None, []) for place in TOOL_PLACES)


def excerpt(reply: object, most: int = 300) -> str:
    """The start of a reply, for a message. Secrets go first, or the cut might leave half of one."""
    return one_line(as_text(hidden(reply)), most)


def _raw(reply: Fields) -> str:
    return as_text(hidden(reply))[:RAW_LIMIT]
