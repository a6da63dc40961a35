"""gradewell.toml: the judge, connections, targets and flows that this machine offers by name."""

import os
import re
import tomllib
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar, cast

import msgspec
from msgspec import Meta, Struct

from gradewell._core.decoding import decode
from gradewell._core.errors import InputError, did_you_mean
from gradewell._core.lookalikes import to_blame

FILE_NAME = "gradewell.toml"
DEFAULT_PORT = 7420

T = TypeVar("T")
S = TypeVar("S", bound=Struct)
_WRONG_TYPE = re.compile(r"Expected `([^`]*)`([^,]*)(?:, got (.*))?")
_TYPE_WORDS = {
    "str": "text",
    "int": "a whole number",
    "float": "a number",
    "bool": "true or false",
    "array": "a list",
    "object": "a mapping",
    "null": "empty",
}
_ProviderType = Literal[
    "openai", "azure_openai", "anthropic", "gemini", "bedrock", "ollama", "function"
]
_Price = Annotated[float, Meta(ge=0, le=1e9)]
_Rate = Annotated[float, Meta(gt=0, le=1e15)]


class ConnectionOptions(Struct, frozen=True, omit_defaults=True):
    """A connection as the user writes it, in a `model_config` dict or in gradewell.toml."""

    type: _ProviderType | None = None
    model: str | None = None
    base_url: str | None = None
    organization: str | None = None
    azure_endpoint: str | None = None
    azure_deployment: str | None = None
    api_version: str | None = None
    api_key: str | None = None
    api_key_env: str | None = None
    extra_headers: dict[str, str] = {}
    is_reasoning_model: bool = False
    input_price: _Price | None = None  # for a million tokens
    output_price: _Price | None = None
    cached_input_price: _Price | None = None  # input_price, unless given
    requests_per_minute: _Rate | None = None
    tokens_per_minute: _Rate | None = None
    ca_bundle: str | None = None

    def __repr__(self) -> str:  # the default would show the key and the headers
        return f"ConnectionOptions(model={self.model or self.azure_deployment!r}, ...)"


class CustomConnectionOptions(Struct, frozen=True):
    """Settings and secrets that a flow's own code reads."""

    type: Literal["custom"]
    configs: dict[str, Any] = {}
    secrets_env: dict[str, str] = {}  # for each secret, the variable that holds it


class TraceOptions(Struct, frozen=True):
    retention_days: Annotated[float, Meta(gt=0)] = 30  # from receipt


class Settings(Struct, frozen=True):
    judge: str | None = None
    connections: dict[str, ConnectionOptions] = {}
    custom_connections: dict[str, CustomConnectionOptions] = {}
    targets: dict[str, str] = {}
    flows: dict[str, str] = {}
    traces: TraceOptions = TraceOptions()
    monitors: dict[str, dict[str, Any]] = {}  # checked by the processes that keep watch
    folder: Path = msgspec.field(default_factory=Path.cwd)  # what the file's paths are relative to


def load_settings() -> Settings:
    """The file at GRADEWELL_CONFIG, or the nearest in the working folder and its parents."""
    path = _find_file()
    if path is None:
        return Settings()
    document = _read(path)
    known = ("judge", "connections", "targets", "flows", "traces", "monitors")
    refuse_unknown(document, known, str(path))
    tables = _table(document, "connections", dict, path)
    custom = {name: fields for name, fields in tables.items() if fields.get("type") == "custom"}
    traces = validated(document.get("traces", {}), dict, f"{path}: traces")
    return Settings(
        judge=validated(document.get("judge"), str | None, f"{path}: judge"),
        connections={
            name: _connection(fields, path, name)
            for name, fields in tables.items()
            if name not in custom
        },
        custom_connections={
            name: read_fields(fields, CustomConnectionOptions, f"{path}: connections.{name}")
            for name, fields in custom.items()
        },
        targets=_table(document, "targets", str, path),
        flows=_table(document, "flows", str, path),
        traces=read_fields(traces, TraceOptions, f"{path}: traces"),
        monitors=_table(document, "monitors", dict, path),
        folder=path.parent,
    )


def validated(value: object, expected: Any, where: str) -> Any:
    """`value` as the expected type. Numbers may be strings, as the environment gives them."""
    try:
        return msgspec.convert(value, expected, strict=False)
    except msgspec.ValidationError as error:
        raise InputError(f"{where}: {_in_plain_words(str(error))}") from None


def _in_plain_words(error: str) -> str:
    """msgspec's message, such as "Expected `float`, got `null` - at `$.range[0]`"."""
    problem, _, path = error.partition(" - at ")
    path = path.replace("`", "").replace("$", "").replace("[...]", "").lstrip(".")
    place = re.sub(r"\[(\d+)]", lambda index: f" (item {int(index[1]) + 1})", path).strip()
    if not (match := _WRONG_TYPE.fullmatch(problem)):
        problem = re.sub(r"Object missing required field `(.*)`", r'"\1" is missing', problem)
        problem = re.sub(r"Invalid enum value (.*)", r"\1 is none of the choices", problem)
        return f"{place}: {problem}." if place else f"{problem}."
    wanted, found = match[1].split(" | "), (match[3] or "").strip("`")
    if "float" in wanted:
        wanted = [each for each in wanted if each != "int"]
    kinds = " or ".join(_TYPE_WORDS.get(each, each) for each in wanted if each != "null")
    instead = found and f", not {_TYPE_WORDS.get(found, found)}"
    cure = " Put it in quotes." if "str" in wanted and found in ("int", "float", "bool") else ""
    return f"{place or 'it'} must be {kinds or 'empty'}{match[2]}{instead}.{cure}"


def read_fields(given: Mapping[str, Any], shape: type[S], where: str) -> S:
    """A mapping as a Struct. A field that the Struct lacks is refused."""
    fields = {str(key): value for key, value in given.items()}
    refuse_unknown(fields, shape.__struct_fields__, where)
    return cast(S, validated(fields, shape, where))


def _find_file() -> Path | None:
    if named := os.environ.get("GRADEWELL_CONFIG"):
        path = Path(named).expanduser().absolute()
        if not path.is_file():
            raise InputError(f"GRADEWELL_CONFIG names {path}, which is not a file.")
        return path
    here = Path.cwd()
    candidates = (folder / FILE_NAME for folder in (here, *here.parents))
    return next((path for path in candidates if path.is_file()), None)


def _read(path: Path) -> dict[str, Any]:
    try:
        text = "".join(decode(iter([path.read_bytes()]), str(path)))
        return tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        if cause := to_blame(text, tomllib.loads):
            raise InputError(f"{path}, line {cause[0]}: the TOML is wrong: {cause[1]}.") from None
        raise InputError(f"{path} is not valid TOML: {error}.") from None
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from None


def _table(document: dict[str, Any], name: str, entry: type[T], path: Path) -> dict[str, T]:
    table = validated(document.get(name, {}), dict, f"{path}: {name}")
    return {key: validated(value, entry, f"{path}: {name}.{key}") for key, value in table.items()}


def _connection(fields: dict[str, Any], path: Path, name: str) -> ConnectionOptions:
    where = f"{path}: connections.{name}"
    if any(isinstance(value, dict) and key != "extra_headers" for key, value in fields.items()):
        raise InputError(
            f'{where} holds a table. Quote a name that has a dot: [connections."gpt-4.1"].'
        )
    options = read_fields(fields, ConnectionOptions, where)
    if options.ca_bundle:
        bundle = path.parent / Path(options.ca_bundle).expanduser()
        return msgspec.structs.replace(options, ca_bundle=str(bundle))
    return options


def refuse_unknown(fields: Mapping[str, Any], known: Collection[str], where: str) -> None:
    for name in fields:
        if name not in known:
            advice = did_you_mean(name, known) or f" The fields are: {', '.join(known)}."
            raise InputError(f'{where} has an unknown field "{name}".{advice}')
