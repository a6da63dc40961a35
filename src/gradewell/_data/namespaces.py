"""A row as graders see it: the `item` that was given, and the `sample` that an app made of it."""

import contextlib
import re
from collections.abc import Iterable
from typing import Any

import msgspec

from gradewell._core.values import Fields, as_text
from gradewell._data.paths import MISSING, find_name, look_up

BARE_OUTPUT = "output"  # the key of a returned value that is not a dict

TEXT, JSON, TOOLS = "output_text", "output_json", "output_tools"
# Where a target's output, or a row's own sample, may hold these.
TEXT_PLACES = ("response", TEXT, "answer", "choices[0].message.content", BARE_OUTPUT)
TOOL_PLACES = (TOOLS, "tool_calls", "choices[0].message.tool_calls")

_HEAD = re.compile(r"[^.\[]*")


def split(path: str) -> tuple[str, str, str]:
    """The namespace, the first name in it, and all that follows the namespace."""
    namespace, _, rest = path.partition(".")
    return namespace, _HEAD.findall(rest)[0], rest


def names_read(paths: Iterable[str], namespace: str) -> set[str]:
    """The first names of the paths into a namespace. The whole of it is ""."""
    return {head for within, head, _ in map(split, paths) if within == namespace}


def item_of(row: Fields) -> Fields:
    """The row, unwrapped if it is wrapped in `item`. Any other columns stay within reach."""
    item = row.get("item")
    if not isinstance(item, dict):
        return row
    return item if row.keys() <= {"item", "sample"} else row | item


def overlaid(values: Fields, mapped: Fields) -> Fields:
    """A mapped name that the row has no value for is missing, whatever else has that name."""
    if not mapped:
        return values
    hidden = {find_name(name, values) for name, value in mapped.items() if value is MISSING}
    merged = {name: value for name, value in values.items() if name not in hidden} | mapped
    return {name: value for name, value in merged.items() if value is not MISSING}


def sample_of(given: Any, mapped: Fields) -> Fields:
    """An app's output (text, a dict or a chat completion) with the standard names filled in."""
    own = given if isinstance(given, dict) else {}
    text = given if isinstance(given, str) else _first(own, (TEXT, *TEXT_PLACES))
    standard = {TEXT: text, TOOLS: _first(own, TOOL_PLACES)}
    sample = overlaid(own, standard | mapped)
    text = sample.pop(TEXT, None)
    if text is not None:
        sample[TEXT] = as_text(text)
        if sample.get(JSON) is None:
            sample.pop(JSON, None)
            with contextlib.suppress(msgspec.DecodeError, RecursionError):
                sample[JSON] = msgspec.json.decode(sample[TEXT])
    if sample:
        sample.setdefault(TOOLS, [])
    return sample


def _first(value: Fields, paths: Iterable[str]) -> Any:
    found = (look_up(value, path) for path in paths) if value else ()
    return next((each for each in found if each is not MISSING and each is not None), MISSING)


def response_name(item: Fields, paths: Iterable[str]) -> str | None:
    """The column that stands in for a sample's text. A grader's own reference is never it."""
    names = ["response"] if "answer" in names_read(paths, "item") else ["response", "answer"]
    return next(filter(None, (find_name(name, item) for name in (TEXT, *names))), None)


def namespaces_of(row: Fields, paths: Iterable[str]) -> Fields:
    """Both namespaces of a row that stands alone, with no target and no mapping."""
    item = item_of(row)
    given = row.get("sample", item.get("sample"))
    sample = sample_of(given, {})
    if TEXT not in sample and (name := response_name(item, paths)):
        sample = sample_of(given, {TEXT: item[name]})
    return {"item": item, "sample": sample}
