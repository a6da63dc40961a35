"""Prompty files, in either dialect: a chat prompt with its model settings and its inputs."""

import os
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from gradewell._core.chat import ChatRequest, joined
from gradewell._core.errors import InputError, RowError, did_you_mean
from gradewell._core.values import digest, to_json_value
from gradewell._data.readers import read_text
from gradewell._prompts.chat_template import ChatTemplate, normalise_newlines, with_image_read
from gradewell._prompts.front_matter import refuse_unset, resolve_references, split_front_matter
from gradewell._prompts.header import (
    Input,
    check_promptflow_body,
    input_of,
    is_written_in_v2,
    mapping,
    properties,
    read_promptflow_model,
    read_v2_model,
)
from gradewell._prompts.yaml_text import parse_yaml

# Other fields (authors, tags...) are allowed, and not read.
_FIELDS = ("name", "description", "model", "inputs", "outputs", "metadata")
_NUMERIC = ("temperature", "max_tokens", "top_p", "top_k", "seed", "n")
_NUMERIC_ENDING = "_penalty"
_JINJA_NAMES = ("jinja2", "jinja", "nunjucks")  # the last is its port to JavaScript
_JSON_HINT = "Reply with one JSON object."


class Prompty(Struct, frozen=True, kw_only=True):
    dialect: Literal["promptflow", "v2"]
    name: str
    description: str
    parameters: dict[str, Any]  # by OpenAI's names
    connection: dict[str, Any] | None  # by promptflow's names
    inputs: dict[str, Input]
    outputs: dict[str, Any]
    metadata: dict[str, Any]
    returns_all: bool = False  # the whole completion, not its text
    source: str  # the file's text, with its references unresolved
    template: ChatTemplate
    folder: Path | None
    written_sample: Any

    @property
    def fingerprint(self) -> str:
        """A hash of all that shapes a request, except for the connection and so its key."""
        settings = [self.parameters, self.inputs, self.outputs, self.returns_all, self.dialect]
        if self.template.is_mustache:
            settings.append("mustache")
        return digest(to_json_value([self.template.source, *settings]))[:16]

    @property
    def needed(self) -> list[str]:
        """The inputs that it cannot do without. Many files list one that they never use."""
        used = self.template.variables
        return [
            name for name, declared in self.inputs.items() if declared.required and name in used
        ]

    @property
    def replies_in_json(self) -> bool:
        return self._format in ("json_object", "json_schema")

    @property
    def _format(self) -> Any:
        return self.parameters.get("response_format", {}).get("type")

    def sample(self) -> dict[str, Any]:
        """The example inputs. They are read on demand, as a sample's file is often left behind."""
        origin, folder = self.template.origin, self.folder
        sample = self.written_sample
        if isinstance(sample, str) and not sample.startswith("${"):  # `sample: sample.json`
            sample = f"${{file:{sample}}}"
        sample = resolve_references(sample, origin=origin, folder=folder)
        return {
            name: with_image_read(value, origin=origin, folder=folder)
            for name, value in mapping(sample, "sample", origin).items()
        }

    def refuse_other_inputs(self, offered: Collection[str], cure: str) -> None:
        """Refuse, before any call, a prompt that needs more than it will be given."""
        for name in self.needed:
            if name not in offered:
                lack = f'needs "{name}", but is given only {", ".join(offered)}'
                raise InputError(f"{self.template.origin} {lack}. {cure}")

    def request(self, values: Mapping[str, Any]) -> ChatRequest:
        """The request for one row. A value of None counts as missing."""
        kinds = {name: declared.kind for name, declared in self.inputs.items()}
        messages = self.template.render(self._chosen(values), kinds)
        # OpenAI refuses JSON mode unless the prompt says "JSON".
        if self._format == "json_object" and "json" not in self.template.source.lower():
            messages[0]["content"] = joined(messages[0]["content"], _JSON_HINT)
        # Many servers refuse a prompt with no user turn, or leave it unanswered.
        if all(message["role"] in ("system", "developer") for message in messages):
            messages[-1]["role"] = "user"
        return ChatRequest(messages, dict(self.parameters))

    def _chosen(self, values: Mapping[str, Any]) -> dict[str, Any]:
        chosen, needed = {}, self.needed
        for name, declared in self.inputs.items():
            value = values.get(name)
            if value is None and name in needed:
                raise RowError(
                    "input", f'{self.template.origin} needs a value for "{name}", and got none.'
                )
            if (value := declared.default if value is None else value) is not None:
                chosen[name] = value
        return chosen

    def __repr__(self) -> str:
        return f"<Prompty {self.name!r}>"  # the connection and the source may hold a key

    def __rich_repr__(self) -> list[Any]:
        return [self.name]


def load_prompty(
    path: str | os.PathLike[str],
    overrides: Mapping[str, Any] | None = None,
    *,
    allow_gaps: bool = False,
) -> Prompty:
    file = Path(path)
    return parse_prompty(
        read_text(file),
        origin=str(file),
        folder=file.absolute().parent,
        overrides=overrides,
        allow_gaps=allow_gaps,
    )


def parse_prompty(
    text: str,
    *,
    origin: str,
    folder: Path | None = None,
    overrides: Mapping[str, Any] | None = None,
    allow_gaps: bool = False,
) -> Prompty:
    """`origin` names the text in errors. Without a `folder`, `${file:...}` is refused.

    `overrides` replaces fields of the front matter, but its "model" is laid over the file's. That
    may hold "parameters" and "response", whichever the dialect.
    """
    source = normalise_newlines(text.removeprefix("\ufeff"))
    fields, body, body_line, delimiter = split_front_matter(source, origin=origin)
    is_v2 = delimiter != "---" or is_written_in_v2(fields)
    changes = dict(overrides or {})
    model_changes = changes.pop("model", {})
    for key in changes.keys() - {*_FIELDS, "sample"}:
        raise InputError(f'A Prompty file has no field "{key}".{did_you_mean(key, _FIELDS)}')
    fields |= changes
    if fields.get("tools"):
        raise InputError(f'{origin}: "tools" is not supported. Run an agent as a Python target.')
    if not body.strip():
        raise InputError(f"{origin} has no prompt. Write it below the front matter.")
    if not is_v2:
        check_promptflow_body(body, origin)
    known = {key: fields.get(key) for key in _FIELDS}
    known = resolve_references(known, origin=origin, folder=folder, confined=is_v2)
    declared = properties(known["inputs"], "inputs", origin)
    template = ChatTemplate(
        body,
        origin=origin,
        first_line=body_line,
        markdown_images=not is_v2,
        allow_gaps=allow_gaps,
        is_mustache=is_mustache(fields, origin),
        declared=declared,
    )
    inputs = _inputs(declared, template, folder, is_v2)
    model = (read_v2_model if is_v2 else read_promptflow_model)(known, origin)
    model = _with_changes(model, model_changes, origin)
    defaults = {name: declared.default for name, declared in inputs.items()}
    refuse_unset(model["parameters"] | defaults, origin=origin)
    return Prompty(
        dialect="v2" if is_v2 else "promptflow",
        name=Path(origin).stem if known["name"] is None else str(known["name"]),
        description=str(known["description"] or "").strip(),
        inputs=inputs,
        outputs=properties(known["outputs"], "outputs", origin),
        metadata=mapping(known["metadata"], "metadata", origin),
        **model,
        source=source,
        template=template,
        folder=folder,
        written_sample=None if is_v2 else fields.get("sample"),
    )


def is_mustache(fields: dict[str, Any], origin: str) -> bool:
    """Whether the front matter says that the template is in Mustache, and not in Jinja2."""
    engine = fields.get("template")
    while isinstance(engine, dict):
        engine = engine.get("format") or engine.get("kind") or engine.get("type")
    if engine is not None and str(engine).lower() not in (*_JINJA_NAMES, "mustache"):
        raise InputError(
            f'{origin}: the template format "{engine}" is not supported. Use jinja2 or mustache.'
        )
    return str(engine).lower() == "mustache"


def _inputs(
    declared: dict[str, dict[str, Any]], template: ChatTemplate, folder: Path | None, is_v2: bool
) -> dict[str, Input]:
    origin, lenient = template.origin, frozenset[str]()
    if is_v2 or not declared:  # promptflow drops an input that a file with "inputs" does not list
        declared |= {name: {} for name in sorted(template.variables - declared.keys())}
        lenient = template.tested
    inputs = {}
    for name, entry in declared.items():
        found = input_of(name, entry, origin)
        if name in lenient and found.required and "required" not in entry:
            found = Input(False, None, found.kind)
        if not is_v2:
            image = with_image_read(found.default, origin=origin, folder=folder)
            found = replace(found, default=image)
        inputs[name] = found
    return inputs


def _with_changes(model: dict[str, Any], changes: dict[str, Any], origin: str) -> dict[str, Any]:
    changed = read_promptflow_model({"model": changes}, origin)
    parameters = _uniform(model["parameters"], origin) | _uniform(changed["parameters"], origin)
    if "response" in changes:
        model = model | {"returns_all": changed["returns_all"]}
    return model | {"parameters": {k: v for k, v in parameters.items() if v is not None}}


def _uniform(written: dict[str, Any], origin: str) -> dict[str, Any]:
    parameters = dict(written)
    if "max_completion_tokens" in parameters:
        parameters["max_tokens"] = parameters.pop("max_completion_tokens")
    for name, value in parameters.items():
        is_numeric = name in _NUMERIC or str(name).endswith(_NUMERIC_ENDING)
        if is_numeric and isinstance(value, str):  # as a variable always is
            parameters[name] = parse_yaml(value, origin=f"{origin}: {name}")
    response_format = mapping(parameters.get("response_format"), "response_format", origin)
    if response_format == {"type": "json"}:  # common in files; no API takes it
        parameters["response_format"] = {"type": "json_object"}
    return parameters
