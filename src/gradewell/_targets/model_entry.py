"""A model target from its entry in a definition."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from gradewell._core.errors import InputError
from gradewell._core.settings import ConnectionOptions, refuse_unknown, validated
from gradewell._data.readers import read_text
from gradewell._targets.base import Target
from gradewell._targets.model import CAP_NAMES, WHERE, ModelTarget, Sampling


def build_model_target(entry: dict[str, Any], folder: Path) -> Target:
    """From `{model: ..., system: ...}`. A connection's fields go in `model`, or beside it."""
    own = ("system", "examples", "prompt", "messages", "parameters", *Sampling.__struct_fields__)
    connecting = ConnectionOptions.__struct_fields__
    known = dict.fromkeys([*own, "system_file", "prompt_file", *CAP_NAMES, *connecting])
    refuse_unknown(entry, known, WHERE)
    options = {name: value for name, value in entry.items() if value is not None}
    for name in ("system", "prompt"):
        if _only_one(options, name, f"{name}_file") == f"{name}_file":
            options[name] = read_prompt(options.pop(f"{name}_file"), folder)
    if cap := _only_one(options, *CAP_NAMES):
        options["max_tokens"] = options.pop(cap)
    fields = {name: options.pop(name) for name in connecting if name in options}
    return ModelTarget(**_connection_options(fields, folder), **options)


def read_prompt(file: object, folder: Path) -> str:
    name: str = validated(file, str, "system_file or prompt_file")
    return read_text(folder / Path(name).expanduser()).rstrip("\n")


def _connection_options(fields: dict[str, Any], folder: Path) -> dict[str, Any]:
    model = validated(fields.pop("model", None), str | dict[str, Any], f"{WHERE}: model")
    base_url = validated(fields.pop("base_url", None), str | None, f"{WHERE}: base_url")
    if isinstance(model, dict):
        refuse_unknown(model, (*ConnectionOptions.__struct_fields__, "credential"), "model")
        model = model | fields
    elif fields:
        model, base_url = {"model": model, "base_url": base_url, **fields}, None
    if isinstance(model, dict) and isinstance(bundle := model.get("ca_bundle"), str):
        model["ca_bundle"] = folder / Path(bundle).expanduser()
    return {"model": model, "base_url": base_url}


def _only_one(options: Mapping[str, Any], *names: str) -> str | None:
    given = [name for name in names if name in options]
    if len(given) > 1:
        raise InputError(f"{WHERE} has both {given[0]} and {given[1]}. Give one.")
    return given[0] if given else None
