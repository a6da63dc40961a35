"""The definition that the flags of `gradewell run` give, alone or over an eval.yaml."""

import os
from pathlib import Path
from typing import Any

from msgspec import structs

from gradewell._core.errors import InputError
from gradewell._core.settings import ConnectionOptions
from gradewell._core.user_code.loading import absolute_reference
from gradewell._engine.definition import Definition, Entry, entries_for, read_definition
from gradewell._evaluators.catalog import keywords
from gradewell._evaluators.entries import CRITERION, with_criteria
from gradewell._models.connection import (
    PRICE_FIELDS,
    SIGN_IN_FIELDS,
    for_another_address,
    is_bare_name,
)
from gradewell._models.providers.function import anchored_model
from gradewell._targets.catalog import anchored, is_prompty_file

# What an option of a model target displaces in the file's. A key stays with the file's address.
_DISPLACES = {
    "model": ("azure_deployment", "is_reasoning_model", *PRICE_FIELDS),
    "base_url": SIGN_IN_FIELDS,
    "api_key_env": ("api_key",),
    "system": ("system_file",),
    "system_file": ("system",),
    "prompt": ("prompt_file",),
    "prompt_file": ("prompt",),
}


def starting_point(names: list[str]) -> tuple[Definition, Path | None]:
    """The definition that DATA gives, with the file that it was read from, if any."""
    data = names[0] if len(names) == 1 else names
    if isinstance(data, str) and data.lower().endswith((".yaml", ".yml")):
        return read_definition(Path(data)), Path(data)
    return Definition(data), None


def overridden(definition: Definition, uses: list[str], flags: dict[str, Any]) -> Definition:
    """A definition under `flags`, which go by its field names. None is one that was not given."""
    entries = definition.entries()
    for name, entry in entries_for(uses).items():
        use = entry.pop("use")
        if name not in entries or use != name:  # else the file's other options stay
            entries[name] = {"use": _from_here(use)}
        entries[name] = entries[name] | entry
    changes = {key: value for key, value in flags.items() if value is not None}
    entries = with_criteria(entries, ({CRITERION: each} for each in changes.get("criteria", ())))
    changes["criteria"] = []  # all are among the entries now
    if "limit" in changes and "sample" in changes:
        raise InputError("Give --limit or --sample, not both.")
    if isinstance(changes.get("simulate"), str):
        changes["simulate"] = anchored_model(changes["simulate"], Path.cwd())
    if "judge" in changes:
        changes["judge"] = anchored_model(changes["judge"], Path.cwd())
    elif url := changes.get("judge_url"):
        changes["judge"] = _sent_to(definition.judge, url)
    if flags.get("judge") is not None or "judge_url" in changes:
        # The file's address was for the file's judge, and its key was for that address.
        definition = structs.replace(definition, judge_url=None, judge_key_env=None)
    changes["map"] = _pairs("--map", changes.get("map", []))
    changes["tags"] = _pairs("--tag", changes.get("tags", []))
    definition = definition.overridden(changes | {"evaluators": entries})
    if not entries and not definition.target:
        raise InputError("Name at least one evaluator, as in: -e f1_score")
    return definition


def app_targets(apps: list[str], variants: list[str], *, is_remote: bool) -> list[Entry]:
    targets = [{"use": app} if is_remote else anchored(app, Path.cwd()) for app in apps]
    if not variants:
        return targets
    if not targets or not (is_remote or all("flow" in target for target in targets)):
        raise InputError("--variant needs a flow: give its folder as --target.")
    return [target | {"variant": variant} for target in targets for variant in variants]


def model_targets(flags: dict[str, Any], definition: Definition, folder: Path) -> list[Entry]:
    """The file's model targets as the flags change them, or else the one that the flags give."""
    given = {key: value for key, value in flags.items() if value}
    if not given:
        return []
    for name in ("system", "prompt"):
        if file := next(filter(os.path.isfile, given.get(name, ())), None):
            raise InputError(f"--{name} takes the text itself. For a file: --{name}-file {file}")
        if folder != Path() and (files := given.get(f"{name}_file")):
            given[f"{name}_file"] = [str(Path(each).expanduser().resolve()) for each in files]
    if folder != Path() and "model" in given:
        given["model"] = [anchored_model(each, Path.cwd()) for each in given["model"]]
    listed = definition.target if isinstance(definition.target, list) else [definition.target]
    models = [each for each in listed if isinstance(each, dict) and "model" in each]
    if not models and "model" not in given:
        raise InputError("--system, --prompt and --model-url need a model: give --model.")
    displaced = {key for option in given for key in _DISPLACES[option]}
    compatible = (each for each in (given, *models) if each.get("type") in (None, "openai"))
    gateway = next(filter(None, (each.get("base_url") for each in compatible)), None)
    if not all(is_bare_name(name, gateway) for name in given.get("model", ())):
        # It has an address of its own.
        displaced.update(ConnectionOptions.__struct_fields__)
    if url := given.get("base_url"):
        models = [each | {"model": _sent_to(each["model"], url)} for each in models]
    return [
        {k: v for k, v in each.items() if k not in displaced} | given for each in models or [{}]
    ]


def _sent_to(model: Any, url: str) -> Any:
    """The file's model or models, for the address that a flag gives."""
    if isinstance(model, list):
        return [_sent_to(each, url) for each in model]
    return for_another_address(model, url) if isinstance(model, dict) else model


def _from_here(use: str) -> str:
    """Paths in flags are relative to the working folder, even beside an eval.yaml."""
    if use not in keywords() and (is_prompty_file(use) or Path(use).exists()):
        return str(Path(use).resolve())
    return absolute_reference(use, Path.cwd()) if ":" in use else use


def _pairs(flag: str, texts: list[str]) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for text in texts:
        key, _, value = text.partition("=")
        if not key.strip() or not value:
            raise InputError(f'{flag} takes two names joined by "=", but got "{text}".')
        if pairs.setdefault(key.strip(), value) != value:
            raise InputError(f'{flag} gives "{key.strip()}" two values. Leave one out.')
    return pairs
