"""What a target or an evaluator returns that is no data: an object, or an error."""

import inspect
from numbers import Number
from typing import Any

from gradewell._core.errors import RowError
from gradewell._core.values import is_blank

ERRORS = ("error", "error_message")


def own_text(value: object) -> str | None:
    """The text of an object that has its own, such as a path. It is kept, but never scored."""
    has_text = type(value).__str__ is not object.__str__ and not isinstance(value, bytes | Number)
    return str(value) if has_text else None


def discard(value: object) -> str:
    """Give an object up, and name its type."""
    if inspect.iscoroutine(value):
        value.close()  # or Python would add its own warning
    return type(value).__name__


def no_data(who: str, kind: str, wanted: str) -> RowError:
    advice = "Await it" if kind == "coroutine" else f"Return {wanted}"
    return RowError("unreadable", f"the {who} returned an object of type {kind}. {advice}")


def is_error(said: Any) -> bool:
    """Whether what stands under a name like "error" reports one. A number is a measurement."""
    items = said if isinstance(said, list) else [said]
    return any(item and not is_blank(item) and type(item) not in (int, float) for item in items)
