"""Building targets from their entries in a definition, or from what evaluate() was given."""

import os
from collections.abc import Mapping
from itertools import product
from pathlib import Path
from typing import Any

from gradewell._core.errors import InputError
from gradewell._core.settings import load_settings
from gradewell._core.user_code.loading import absolute_reference, load_callable, storable_definition
from gradewell._flows.flow import Flow
from gradewell._flows.loaded import unwrapped
from gradewell._flows.loading import flow_of_entry
from gradewell._flows.prompty import PromptyFlow
from gradewell._models.connection import Connect, resolve_connection
from gradewell._targets.base import FunctionTarget, StoredOutputs, Target
from gradewell._targets.flow import (
    FlowTarget,
    PromptyTarget,
    build_prompty_target,
)
from gradewell._targets.http import build_http_target
from gradewell._targets.model import build_model_target

_VARIED = ("model", "system", "system_file", "prompt", "prompt_file", "temperature", "top_p")


def as_target(given: Any) -> Target:
    if isinstance(given, Target):
        return given
    if isinstance(given, os.PathLike):
        given = os.fspath(given)
    if isinstance(given, str | Mapping):
        return build_target(given, Path.cwd(), resolve_connection)
    given = unwrapped(given)
    if isinstance(given, PromptyFlow):
        return PromptyTarget(given)
    return FlowTarget(given) if isinstance(given, Flow) else FunctionTarget(given)


def build_target(entry: str | Mapping[str, Any], folder: Path, connect: Connect) -> Target:
    options = entry_of(entry, folder)
    if is_prompty_file(options.get("use")):
        return build_prompty_target(options, folder)
    if "use" in options:
        return _build_function(options, folder)
    if "flow" in options:
        return FlowTarget(flow_of_entry(options, folder, connect, is_target=True))
    if "url" in options:
        return build_http_target(options, folder)
    if "model" in options:
        return build_model_target(options, folder)
    if "run" in options:
        return StoredOutputs(**options)
    raise InputError(
        "The target must be file.py:name, or say what it is with model, flow, url or use."
    )


def entry_of(target: str | Mapping[str, Any], folder: Path) -> dict[str, Any]:
    """The full form of a target that is given as a URL, a flow's folder or name, or a function."""
    if not isinstance(target, str):
        use = target.get("use")
        if isinstance(use, str) and ":" not in use and use in load_settings().targets:
            return {key: target[key] for key in target if key != "use"} | entry_of(use, folder)
        return dict(target)
    if target.startswith(("http://", "https://")):
        return {"url": target}
    if ":" not in target:
        settings = load_settings()
        if settings.targets.get(target, target) != target:
            return anchored(settings.targets[target], settings.folder)
        if is_prompty_file(listed := settings.flows.get(target)):
            return anchored({"use": listed}, settings.folder)
    return {"flow": target} if names_a_flow(target, folder) else {"use": target}


def anchored(target: str | Mapping[str, Any], folder: Path) -> dict[str, Any]:
    """A target's entry with absolute paths, so that it is valid from any working folder."""
    entry = entry_of(target, folder)
    if is_prompty_file(entry.get("use")):
        return {"use": str((folder / entry["use"]).resolve())}
    if "use" in entry:
        return {"use": absolute_reference(entry["use"], folder)}
    if "flow" in entry and (folder / entry["flow"]).exists():
        return {"flow": str((folder / entry["flow"]).resolve())}
    return entry


def is_prompty_file(path: object) -> bool:
    return str(path).lower().endswith(".prompty")


def names_a_flow(text: str, folder: Path) -> bool:
    if text.endswith((".yaml", ".yml")) or (folder / text).is_dir():
        return True
    return ":" not in text and text in load_settings().flows


def _build_function(options: dict[str, Any], folder: Path) -> Target:
    reference = absolute_reference(str(options.pop("use")), folder)
    target = FunctionTarget(load_callable(reference, options))
    target.definition = storable_definition(reference, options)
    return target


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
    """A target's label. It is never a URL or a connection's fields, which may hold a secret."""
    if isinstance(target, Mapping):
        target = next((target[k] for k in ("variant", "flow", "use", "model") if k in target), None)
    if isinstance(target, str):
        return None if "://" in target else Path(target).name
    return getattr(target, "__name__", None)
