"""The model that a Prompty file names, or that its caller gives in its place."""

from collections.abc import Mapping
from typing import Any

from gradewell._core.errors import InputError, did_you_mean
from gradewell._core.settings import FILE_NAME, ConnectionOptions, load_settings
from gradewell._models.connection import Connection, resolve_connection, resolve_named
from gradewell._prompts.front_matter import refuse_unset, resolve_references
from gradewell._prompts.prompty import Prompty

_ATTRIBUTES = (*ConnectionOptions.__struct_fields__, "credential", "connection")
_MODEL_KEYS = ("model", "azure_deployment")
_TYPES = {None: None, "openai": "openai", "azure_openai": "azure_openai", "azure": "azure_openai"}
_OTHER_CURE = ', or name another model: --judge MODEL, or model={"configuration": ...}'


def names_a_model(prompt: Prompty) -> bool:
    return any(key in (prompt.connection or {}) for key in (*_MODEL_KEYS, "name", "connection"))


def connection_for(prompt: Prompty, given: Any = None) -> Connection:
    """The given model, else the file's, else the default judge.

    A given model takes no more from the file than a missing name, so that no key of the one
    reaches the address of the other.
    """
    origin, written = prompt.template.origin, dict(prompt.connection or {})
    if "name" in written:  # as some files spell it
        written.setdefault("model", written.pop("name"))
    if given is None:
        return _connect(written, origin) if names_a_model(prompt) else resolve_connection(None)
    if isinstance(given, str | Connection):
        return resolve_connection(given)
    config = resolve_references(_fields_of(given), origin="The configuration", folder=None)
    name = written.get("azure_deployment") or written.get("model")
    if name and not any(config.get(key) for key in _MODEL_KEYS):
        config["model"] = name
    return _connect(config, f"The configuration for {origin}")


def _fields_of(given: Any) -> dict[str, Any]:
    if isinstance(given, Mapping):
        return dict(given)
    fields = {key: getattr(given, key) for key in _ATTRIBUTES if getattr(given, key, None)}
    if not fields:
        raise InputError(
            f"The configuration must be a model's name or a dict, not {type(given).__name__}."
        )
    return fields


def _connect(config: dict[str, Any], origin: str) -> Connection:
    if name := config.pop("connection", None):
        return _named(str(name), config, origin)
    refuse_unset(config, origin=origin, other_cure=_OTHER_CURE)
    kind = config.get("type") and str(config["type"])
    if kind not in _TYPES:
        raise InputError(
            f'{origin}: a connection of the type "{kind}" is not supported. '
            f"Use openai or azure_openai{_OTHER_CURE}."
        )
    if list(config) == ["model"]:  # `model: ollama:NAME` works as any MODEL does
        return resolve_connection(str(config["model"]))
    return resolve_connection(config | {"type": _TYPES[kind]})


def _named(name: str, config: dict[str, Any], origin: str) -> Connection:
    connections = load_settings().connections
    if name not in connections:
        raise InputError(
            f'{origin} uses the connection "{name}". Add [connections.{name}] to {FILE_NAME}'
            f"{_OTHER_CURE}.{did_you_mean(name, connections)}"
        )
    wanted = {key: config[key] for key in _MODEL_KEYS if config.get(key)}
    if not (connections[name].model or connections[name].azure_deployment):
        refuse_unset(wanted, origin=origin, other_cure=_OTHER_CURE)
    return resolve_named(name, wanted.get("azure_deployment") or wanted.get("model"))
