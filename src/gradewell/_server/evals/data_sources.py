"""A run's data source, as a target and as rows that fit the eval's item_schema."""

from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from typing import Any

from msgspec import Struct

from gradewell._core.errors import InputError
from gradewell._core.values import Fields, as_text
from gradewell._data.namespaces import CHOICES, item_of, sample_of
from gradewell._data.paths import MISSING, look_up
from gradewell._data.readers import read_rows
from gradewell._data.schemas import SafeSchema
from gradewell._engine.definition import Entry
from gradewell._evaluators.base import one_of
from gradewell._server.evals.wire import hosted, read
from gradewell._server.uploads import saved_copy
from gradewell._store import Store

_SECONDS = 5.0

_FOUNDRY_TARGET = "azure_ai_target_completions"
_TYPES = ("jsonl", "csv", "completions", "responses", _FOUNDRY_TARGET)
_SAMPLING = ("temperature", "top_p", "seed", "max_completion_tokens", "max_tokens")
_CAP_SPELLINGS = ("max_completions_tokens", "max_output_tokens")
_MOST_ECHOED = 2**14  # characters of inline rows, since every poll carries them
_SEND_ROWS = "Send the rows, as a file_id or a file_content source."


class ItemSchema(SafeSchema):
    def __init__(self, schema: Fields) -> None:
        super().__init__(schema, "item_schema", seconds=_SECONDS)

    def check(self, item: Fields, place: str) -> None:
        if problem := self.problem_of(item):
            raise InputError(f"{place} does not fit the eval's item_schema: {problem}")


class _Source(Struct):
    type: str
    id: str = ""


class _Messages(Struct):
    type: str
    template: list[Fields] = []
    item_reference: str = ""


class _Model(Struct):
    type: str
    model: str | None = None
    sampling_params: Fields | None = None


class _Given(_Model):
    source: _Source | None = None
    input_messages: Fields | None = None
    target: _Model | None = None


class DataSource:
    def __init__(self, given: object) -> None:
        # Inline rows are set aside: they are many, and the readers check them.
        self._content: Any = None
        if isinstance(given, dict) and isinstance(source := given.get("source"), dict):
            self._content = source.get("content")
            if "content" in source:
                given = given | {"source": source | {"content": []}}
        self._fields = read(given, Fields, "data_source")
        self._given = read(given, _Given, "data_source")
        kind = self._given.type
        if kind.startswith("azure_ai_") and kind not in _TYPES:
            raise hosted(f'The data source "{kind}"', _SEND_ROWS)
        one_of("data_source.type", kind, _TYPES)
        if self._given.source is None:
            raise InputError(f"data_source has no source. {_SEND_ROWS}")
        self._source = self._given.source
        if self._source.type in ("stored_completions", "responses"):
            raise hosted(f'The source "{self._source.type}"', _SEND_ROWS)
        one_of("data_source.source.type", self._source.type, ("file_id", "file_content"))

    def echo(self) -> Fields:
        """As it was given, but without inline rows unless they are few. Read the rows first."""
        if self._source.type == "file_content":
            size = 0
            for row in read_rows(self._content):
                if (size := size + len(as_text(row))) > _MOST_ECHOED:
                    return self._fields
            rows = list(read_rows(self._content))
            return self._fields | {"source": self._fields["source"] | {"content": rows}}
        return self._fields

    def target(self) -> Entry | None:
        given = self._given
        model = given.target if given.type == _FOUNDRY_TARGET else given
        if model is None:
            raise InputError(f"{_FOUNDRY_TARGET} needs a target, of the type azure_ai_model.")
        if model is given.target and model.type != "azure_ai_model":
            raise hosted(f'The target "{model.type}"', "Give one of the type azure_ai_model.")
        samples_are_given = model is given and not given.model and not given.input_messages
        if given.type in ("jsonl", "csv") or samples_are_given:
            return None
        if not model.model or not given.input_messages:
            raise InputError("To generate samples, data_source needs a model and input_messages.")
        messages = read(given.input_messages, _Messages, "input_messages")
        kind = one_of("input_messages.type", messages.type, ("template", "item_reference"))
        chat = messages.template if kind == "template" else messages.item_reference
        return {"model": model.model, "messages": chat, **_sampling(model.sampling_params or {})}

    @contextmanager
    def rows(self, store: Store, schema: ItemSchema) -> Iterator[tuple[str, Iterator[Fields]]]:
        """What to call the rows, and the rows, each checked as it is read."""
        if self._source.type == "file_content":
            if not isinstance(self._content, list):
                raise InputError("A file_content source needs content: a list of rows.")
            yield "the request", _checked(read_rows(self._content), schema, "the request")
            return
        file = store.files.find(self._source.id)
        copy = saved_copy(store.files.chunks(file), file.filename)
        with copy as path, closing(read_rows(path)) as rows:
            yield file.filename, _checked(rows, schema, file.filename)


def _checked(rows: Iterable[Fields], schema: ItemSchema, label: str) -> Iterator[Fields]:
    """The rows, all in `item` or all flat as the first is, so that a column has one place."""
    wrap = None
    for number, row in enumerate(rows, 1):
        is_wrapped = isinstance(row.get("item"), dict)
        wrap = is_wrapped if wrap is None else wrap
        item = bare_item(row)
        schema.check(item, f"Row {number} of {label}")
        if wrap != is_wrapped:
            sample = {"sample": row["sample"]} if "sample" in row else {}
            row = ({"item": item} if wrap else item_of(row)) | sample
        if wrap and row.get("sample"):  # so that a mapping finds output_text in a chat completion
            sample = sample_of(row["sample"], {})
            if look_up(row["sample"], CHOICES) is MISSING:
                sample.pop(CHOICES, None)  # graders make them anew, of the text that they are given
            row = row | {"sample": sample or row["sample"]}
        yield row


def bare_item(row: Fields) -> Fields:
    item = row.get("item")
    return item if isinstance(item, dict) else row


def _sampling(given: Fields) -> Entry:
    """A model target's options. It speaks the chat API, so the Responses API's forms are turned."""
    parameters = {
        "max_completion_tokens" if name in _CAP_SPELLINGS else name: value
        for name, value in given.items()
        if value is not None
    }
    options = {name: parameters.pop(name) for name in _SAMPLING if name in parameters}
    match parameters.pop("text", None):
        case {"format": {"type": "json_schema", **schema}}:
            parameters["response_format"] = {"type": "json_schema", "json_schema": schema}
        case {"format": dict(plain)}:
            parameters["response_format"] = plain
    if tools := read(parameters.pop("tools", []), list[Fields], "sampling_params.tools"):
        parameters["tools"] = [_tool(each) for each in tools]
    return options | {"parameters": parameters}


def _tool(given: Fields) -> Fields:
    if given.get("type") != "function":
        raise hosted(f'The tool "{given.get("type")}"', "Give tools of the type function.")
    flat = {key: value for key, value in given.items() if key != "type"}
    return {"type": "function", "function": given.get("function", flat)}
