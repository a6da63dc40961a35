"""Where each input of a step comes from.

`Binder` decides that before any call, from the step, the mapping and the data's columns, and gives
a `Binding`, which then takes the values from each row. A run stores a hash of each step's sources,
and resumes only if they come out the same.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from gradewell._core.errors import InputError, nearest, warn
from gradewell._core.step import Step
from gradewell._core.values import Fields
from gradewell._data.input_names import (
    LIKELY_COLUMNS,
    NEVER_FROM_TARGET,
    holds_conversations,
    is_truth,
    spellings_of,
)
from gradewell._data.mapping import Reference, overlay, parse_reference
from gradewell._data.namespaces import (
    BARE_OUTPUT,
    JSON,
    TEXT,
    TEXT_PLACES,
    TOOL_PLACES,
    TOOLS,
    item_of,
    names_read,
    overlaid,
    response_name,
    sample_of,
    split,
)
from gradewell._data.paths import MISSING, Path, find_name, find_path, leaves, look_up, value_at

_SAMPLE_TEXT = f"sample.{TEXT}"


class Source(NamedTuple):
    """Where to look for one input: among the target's outputs, then in the row, or nowhere."""

    outputs: tuple[str, ...] = ()
    column: Path | None = None
    literal: tuple[Any, ...] = ()  # the value, if the mapping gives it outright

    @property
    def is_target_only(self) -> bool:
        return bool(self.outputs) and not self.column

    def in_output(self, output: Fields) -> Any:
        for path in self.outputs:
            if (value := look_up(output, path)) is not MISSING:
                return value
        return MISSING

    def value(self, fields: Fields, output: Fields | None) -> Any:
        if self.literal:
            return self.literal[0]
        if output is not None and (value := self.in_output(output)) is not MISSING:
            return value
        return MISSING if self.column is None else value_at(fields, self.column)


@dataclass(frozen=True)
class Binding:
    """One step's inputs, and their sources."""

    sources: dict[str, Source]
    from_target_only: tuple[str, ...]  # needed inputs that nothing but the target can supply
    whole_row: bool = False  # the step is also given every other column and output
    conversation_is_fallback: bool = False  # for rows that have no response

    def inputs(self, fields: Fields, output: Fields | None) -> Fields:
        inputs = {**fields, **(output or {})} if self.whole_row else {}
        for name, source in self.sources.items():
            if (value := source.value(fields, output)) is not MISSING:
                inputs[name] = value
        if output and self.conversation_is_fallback and self._target_said_nothing(output):
            inputs.pop("conversation", None)  # or the replies on record would be graded instead
        if output and "tool_calls" in self.sources:
            self._drop_steps_on_record(inputs, output)
        return inputs

    def _drop_steps_on_record(self, inputs: Fields, output: Fields) -> None:
        """A target that answers with no calls must not be credited with those of an earlier run."""
        steps = {
            k: s for k in ("response", "tool_calls") if (s := self.sources.get(k)) and s.outputs
        }
        absent = [key for key, source in steps.items() if source.in_output(output) is MISSING]
        if len(steps) == 2 and len(absent) == 1:
            inputs.pop(absent[0], None)

    def _target_said_nothing(self, output: Fields) -> bool:
        return self.sources["response"].in_output(output) in (None, "", [], {})


@dataclass(frozen=True)
class PathBinding(Binding):
    """Gives `item` and `sample` whole. A source such as "item.x" replaces one name in them."""

    reads_sample: bool = False

    def inputs(self, fields: Fields, output: Fields | None) -> Fields:
        found: dict[str, Fields] = {"item": {}, "sample": {}}
        for key, source in self.sources.items():
            namespace, _, name = key.partition(".")
            found[namespace][name] = source.value(fields, output)
        given = found["sample"].pop("", None)
        return {
            "item": overlaid(item_of(fields), found["item"]),
            "sample": sample_of(given, found["sample"]) if self.reads_sample else {},
        }


@dataclass(frozen=True)
class Binder:
    """Binds steps to one dataset."""

    label: str
    outline: dict[str, Any]
    has_target: bool
    suggest_mapping: Callable[[str, str], str]  # in the words of the door that the user came by

    def bind(self, name: str, step: Step, mapping: Mapping[str, Any]) -> Binding:
        """An input comes from where it is mapped, or else from what has its name."""
        mapped = {key: self._source_of(key, value) for key, value in mapping.items()}
        if step.takes.form == "paths":
            return _PathBinder(self, name, step.inputs, mapped).binding()
        sources = self._sources(step, mapped)
        needed = self._needed(step, sources, mapped)
        for key in needed:
            if key not in sources:
                error = self.no_column(key, f"which {name} needs", key)
                raise InputError(f"{error}\n{step.takes.other_cure}".strip())
        # A default must not take the place of an output that was mapped by a wrong name.
        promised = [key for key in step.optional_inputs if key in mapped and key in sources]
        from_target = tuple(key for key in (*needed, *promised) if sources[key].is_target_only)
        has_both = step.takes.conversation and sources.keys() >= {"conversation", "response"}
        return Binding(sources, from_target, step.takes.form == "row", has_both)

    def bind_target(
        self, target: Step, default: Mapping[str, Any], own: Mapping[str, Any]
    ) -> Binding:
        """The target's inputs come from the row alone."""
        shared = {key: value for key, value in default.items() if self._feeds(target, key, value)}
        binding = replace(self, has_target=False).bind("the target", target, overlay(shared, own))
        if target.takes.fills_optional:
            return binding
        asked_for = {*target.inputs, *own}
        return replace(
            binding, sources={k: s for k, s in binding.sources.items() if k in asked_for}
        )

    def _feeds(self, target: Step, key: str, value: Any) -> bool:
        """Whether an entry of the default mapping, written mainly for the evaluators, applies."""
        reference = parse_reference(value)
        is_taken = not set(spellings_of(key)).isdisjoint(target.all_inputs)
        if reference is None or reference.origin == "target" or not is_taken:
            return False
        return reference.origin == "row" or key not in self.outline

    def _sources(self, step: Step, mapped: Mapping[str, Source]) -> dict[str, Source]:
        sources = dict(mapped) if step.takes.form == "row" else {}
        wanted = list(step.all_inputs)
        if step.takes.conversation:
            if holds_conversations(mapped):  # which then supplies the usual inputs
                wanted = [key for key in step.optional_inputs if key not in LIKELY_COLUMNS]
            wanted.append("conversation")
        for key in wanted:
            names = [name for name in spellings_of(key) if name == key or name not in wanted]
            given = next((mapped[name] for name in names if name in mapped), None)
            if source := given or self._by_name(names, mapped):
                sources[key] = source
        return sources

    def _needed(
        self, step: Step, sources: Mapping[str, Source], mapped: Mapping[str, Source]
    ) -> Sequence[str]:
        """The required inputs, less those that a conversation or a transcript will supply."""
        conversation = sources.get("conversation") if step.takes.conversation else None
        if conversation and conversation.column:
            return ()
        if conversation and holds_conversations(mapped):
            return ("conversation",)
        if step.takes.in_transcript and self._holds_transcripts(sources.get("response")):
            return [key for key in step.inputs if key not in step.takes.in_transcript]
        return step.inputs

    def _holds_transcripts(self, response: Source | None) -> bool:
        """A table's cells and a target's outputs have no shape yet, but tools tell of an agent."""
        shape = _shape_at(self.outline, (response and response.column) or ())
        has_messages = isinstance(shape, list) and "role" in (shape[0] or ())
        return has_messages or self._top("tool_definitions") is not None

    def _source_of(self, key: str, value: object) -> Source:
        reference = parse_reference(value)
        if reference is not None:
            return self._by_reference(key, reference)
        if isinstance(value, str) and value in self.outline:
            warn(
                f'{key} is mapped to the fixed text "{value}", the same for every row. '
                f"For the column of that name, write ${{data.{value}}}."
            )
        return Source(literal=(value,))

    def _by_reference(self, key: str, reference: Reference) -> Source:
        origin, path = reference
        if origin == "target":
            if self.has_target:
                return Source(outputs=(path,))
            if column := self._column(f"outputs.{path}"):  # the data is an earlier run's result
                return Source(column=column)
            raise InputError(
                f'{key} is mapped to the target\'s output "{path}", but this run has no target. '
                f"Give a target, or write ${{data.{path}}} for a column."
            )
        column = self._column(path) or self._column(f"item.{path}")  # the rows may be wrapped
        if origin == "row" and self.has_target and not is_truth(key):
            return Source((path,), column)
        if column is None:
            raise self.no_column(path, f"to which {key} is mapped", key)
        return Source(column=column)

    def _by_name(self, names: Sequence[str], mapped: Mapping[str, Source]) -> Source | None:
        """The source of an input that is not mapped. `names` are its own, and then its aliases."""
        key = names[0]
        # Or "answer", mapped as the truth, would also be the response and match itself.
        truths = _truth_columns(mapped)
        free = [name for name in names if name == key or name not in truths]
        column = next(filter(None, [*map(self._top, free), *map(self._leaf, free)]), None)
        if not self.has_target or key in NEVER_FROM_TARGET:
            return Source(column=column) if column else None
        return Source((*names, BARE_OUTPUT) if "response" in names else tuple(names), column)

    def _column(self, path: str) -> Path | None:
        return find_path(self.outline, path, in_outline=True)

    def _top(self, name: str) -> Path | None:
        column = find_name(name, self.outline)
        return None if column is None else (column,)

    def _leaf(self, name: str) -> Path | None:
        if holds_conversations(self.outline):
            return None
        found = [path for path, _ in leaves(self.outline) if path[-1] == name]
        return found[0] if len(found) == 1 else None

    def no_column(self, column: str, role: str, key: str) -> InputError:
        columns = list(self.outline)
        listed = ", ".join(columns[:30]) + (", ..." if len(columns) > 30 else "")
        hints = LIKELY_COLUMNS.get(key, ())
        likely = (c for c in columns if any(hint in c.casefold() for hint in hints))
        guess = nearest(column, columns) or next(likely, "COLUMN")
        return InputError(
            f'{self.label} has no column "{column}", {role}.\n'
            f"Its columns are: {listed}. Try {self.suggest_mapping(key, guess)}"
        )


class _PathBinder:
    """Binds inputs such as item.query and sample.output_text.

    It keeps `item` and `sample` apart, so that no alias makes a grader compare a value with itself.
    """

    def __init__(
        self, binder: Binder, name: str, paths: tuple[str, ...], mapped: Mapping[str, Source]
    ) -> None:
        self._binder = binder
        self._name = name
        self._paths = paths
        self._item = item_of(binder.outline)
        self._item_names = names_read(paths, "item")
        self._sample_names = names_read(paths, "sample")
        self._reads_text = bool(self._sample_names & {"", TEXT, JSON})
        self._sources = {self._path_of(key): source for key, source in mapped.items()}
        self._needed: list[str] = []

    def _path_of(self, key: str) -> str:
        """What a key of the mapping stands for."""
        if key == "sample" or key.startswith(("item.", "sample.")):
            return key
        is_of_sample = key in (TEXT, JSON, TOOLS) or key in self._sample_names
        return f"sample.{key}" if is_of_sample and key not in self._item_names else f"item.{key}"

    def binding(self) -> PathBinding:
        if self._sample_names:
            self._bind_sample()
            for key, source in self._sources.items():
                if key.startswith("item.") and key != "item.response" and source.column:
                    self._sources[key] = Source(column=source.column)  # the item is the row
        for path in self._paths:
            namespace, head, rest = split(path)
            if rest:
                (self._need_of_item if namespace == "item" else self._need_of_sample)(head, rest)
        needed = dict.fromkeys(self._needed)
        from_target = tuple(key for key in needed if self._sources[key].is_target_only)
        return PathBinding(self._sources, from_target, reads_sample=bool(self._sample_names))

    def _bind_sample(self) -> None:
        sources, has_target = self._sources, self._binder.has_target
        if has_target:
            sources.setdefault("sample", Source(outputs=("",)))
        elif "sample" in self._binder.outline:
            sources.setdefault("sample", Source(column=("sample",)))
        elif "sample" in self._item:
            sources.setdefault("sample", Source(column=self._column("sample")))
        if not self._reads_text or _SAMPLE_TEXT in sources:
            return
        if response := sources.get("item.response"):
            sources[_SAMPLE_TEXT] = response
            if response.outputs and "response" in self._item:  # the row's own stays the item's
                del sources["item.response"]
        elif has_target:
            sources[_SAMPLE_TEXT] = Source(outputs=TEXT_PLACES)
        elif not self._sample_has(TEXT_PLACES):
            name = response_name(self._item, self._paths)
            if name and (name == "response" or name.casefold() not in _truth_columns(sources)):
                sources[_SAMPLE_TEXT] = Source(column=self._column(name))

    def _need_of_item(self, head: str, rest: str) -> None:
        if self._is_mapped("item", head, rest):
            return
        is_targets = head == "response" and self._binder.has_target and not self._sample_names
        if find_path(self._item, rest, in_outline=True) is not None:
            if is_targets:
                warn(
                    f"{self._name} grades the data's own response, not the target's. "
                    f"For the target's, write {{{{{_SAMPLE_TEXT}}}}}."
                )
            return
        source = Source(outputs=TEXT_PLACES) if is_targets else self._by_alias(head)
        if source is None:
            is_wrapped = self._item is not self._binder.outline
            raise self._no_column(f"item.{rest}" if is_wrapped else rest, rest)
        self._sources[f"item.{head}"] = source
        self._needed.append(f"item.{head}")

    def _by_alias(self, head: str) -> Source | None:
        taken = self._item_names | ({"response", "answer"} if self._reads_text else set())
        taken |= _truth_columns(self._sources)
        for alias in spellings_of(head)[1:]:
            if alias in taken or find_name(head, self._item):
                continue
            if source := self._sources.get(f"item.{alias}"):
                return source
            if name := find_name(alias, self._item):
                return Source(column=self._column(name))
        return None

    def _need_of_sample(self, head: str, rest: str) -> None:
        if self._is_mapped("sample", head, rest):
            return
        if head in (TEXT, JSON):
            if head == JSON and self._sample_has([JSON]):
                return
            if not self._is_mapped("sample", TEXT, TEXT) and not self._sample_has(TEXT_PLACES):
                raise self._no_column("response", "response", f" for sample.{head}")
        elif not self._binder.has_target:
            places = (*TOOL_PLACES, "choices") if head == TOOLS else (rest,)
            if not self._sample_has(places):
                raise self._no_column(f"sample.{rest}", f"sample.{rest}")
        elif head != TOOLS and self._sources["sample"].outputs == ("",):
            self._sources[f"sample.{head}"] = Source(outputs=(head,))
            self._needed.append(f"sample.{head}")

    def _is_mapped(self, namespace: str, *names: str) -> bool:
        keys = [key for name in names if (key := f"{namespace}.{name}") in self._sources]
        self._needed += keys
        return bool(keys)

    def _sample_has(self, places: Sequence[str]) -> bool:
        """Whether the rows' own sample has one of these. One that is no dict is all text."""
        source = self._sources.get("sample")
        if source is None or source.column is None:
            return bool(source and source.literal)
        shape = _shape_at(self._binder.outline, source.column)
        if not isinstance(shape, dict):
            return TEXT in places
        return any(find_path(shape, place, in_outline=True) is not None for place in places)

    def _column(self, name: str) -> Path:
        wrapped = self._binder.outline.get("item")
        return ("item", name) if isinstance(wrapped, dict) and name in wrapped else (name,)

    def _no_column(self, column: str, key: str, purpose: str = "") -> InputError:
        binder = self._binder
        if "." in column or self._item is not binder.outline:  # the nested names are what helps
            names = [".".join(map(str, path)) for path, _ in leaves(binder.outline)]
            binder = replace(binder, outline=dict.fromkeys(names))
        return binder.no_column(column, f"which {self._name} needs{purpose}", key)


def _truth_columns(mapped: Mapping[str, Source]) -> set[str]:
    """The names, in lower case, of the columns that are mapped as the truth."""
    columns = (source.column for key, source in mapped.items() if is_truth(key))
    return {str(column[-1]).casefold() for column in columns if column}


def _shape_at(outline: Any, column: Path) -> Any:
    for key in column:
        outline = outline[0 if isinstance(key, int) else key]
    return outline
