"""Several targets from one: a list of them, or lists of models and prompts to mix."""

from collections.abc import Mapping
from itertools import product
from pathlib import Path
from typing import Any

from gradewell._core.errors import InputError

_VARIED = ("model", "system", "system_file", "prompt", "prompt_file", "temperature", "top_p")


def variants_of(given: Any) -> list[tuple[str | None, Any]]:
    """One target for each in a list, and for each mix of listed models and prompts, with labels."""
    targets = given if isinstance(given, list | tuple) else [given]
    variants = [variant for target in targets for variant in _mixes(target)]
    if not variants:
        raise InputError("The list of targets is empty.")
    if len(variants) == 1:
        return variants
    labels = [label or _label(target) for label, target in variants]
    return [
        (label if label and labels.count(label) == 1 else f"{label or 'target'} {number}", target)
        for number, (label, (_, target)) in enumerate(zip(labels, variants, strict=True), 1)
    ]


def _mixes(target: Any) -> list[tuple[str | None, Any]]:
    if not isinstance(target, Mapping):
        return [(None, target)]
    entry = dict(target)
    name = entry.pop("name", None)
    keys = [key for key in _VARIED if "model" in entry and isinstance(entry.get(key), list)]
    mixes = []
    for choice in product(*(enumerate(entry[key], 1) for key in keys)):
        chosen = dict(zip(keys, choice, strict=True))
        parts = [_part(key, *pair) for key, pair in chosen.items() if len(entry[key]) > 1]
        label = ", ".join([str(name), *parts] if name else parts) or None
        mixes.append((label, entry | {key: value for key, (_, value) in chosen.items()}))
    return mixes


def _part(key: str, number: int, value: object) -> str:
    if key.endswith("_file") or (key == "model" and isinstance(value, str)):
        return str(value)
    return f"{key} {value if isinstance(value, int | float) else number}"


def _label(target: Any) -> str | None:
    """Never a URL or a connection's fields, which may hold a secret."""
    if isinstance(target, Mapping):
        target = next((target[k] for k in ("variant", "flow", "use", "model") if k in target), None)
    if isinstance(target, str):
        return None if "://" in target else Path(target).name
    return getattr(target, "__name__", None)
