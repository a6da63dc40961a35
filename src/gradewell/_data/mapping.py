"""Deciding, before any call, where each input of a step comes from."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from gradewell._core.errors import InputError, did_you_mean, nearest, warn
from gradewell._core.step import Step
from gradewell._data import namespaces
from gradewell._data.binding import Binding, Source, truth_columns
from gradewell._data.input_names import (
    LIKELY_COLUMNS,
    NEVER_FROM_TARGET,
    SPELLINGS,
    holds_conversations,
    is_truth,
    spellings_of,
)
from gradewell._data.namespaces import BARE_OUTPUT
from gradewell._data.path_binding import PathBinder
from gradewell._data.paths import Path, find_name, find_path, leaves
from gradewell._data.references import Reference, parse_reference


@dataclass(frozen=True)
class Binder:
    """Binds steps to one dataset."""

    label: str
    outline: dict[str, Any]
    has_target: bool
    suggest_mapping: Callable[[str, str], str]  # in the words of the door that the user came by

    def bind(self, name: str, step: Step, mapping: Mapping[str, Any]) -> Binding:
        mapped = {key: self.source_of(key, value) for key, value in mapping.items()}
        if step.takes.form == "paths":
            return PathBinder(self, name, step.inputs, mapped).binding()
        whole_row = step.takes.form == "row"
        sources = dict(mapped) if whole_row else {}
        wanted = [*step.inputs, *step.optional_inputs]
        chosen = _mapped_source(spellings_of("conversation"), mapped)
        if step.takes.conversation:
            beside = [key for key in step.optional_inputs if key not in LIKELY_COLUMNS]
            wanted = [*(beside if chosen else wanted), "conversation"]
        for key in wanted:
            names = [name for name in spellings_of(key) if name == key or name not in wanted]
            if source := _mapped_source(names, mapped) or self._by_name(names, mapped):
                sources[key] = source
        conversation = sources.get("conversation") if step.takes.conversation else None
        if conversation and (conversation.column or chosen):
            needed: tuple[str, ...] = () if conversation.column else ("conversation",)
        else:
            needed = step.inputs
        if step.takes.in_transcript and self._holds_transcripts(sources.get("response")):
            needed = tuple(key for key in needed if key not in step.takes.in_transcript)
        for key in needed:
            if key not in sources:
                error = self.no_column(key, f"which {name} needs", key)
                raise InputError(f"{error}\n{step.takes.other_cure}".strip())
        # A default must not take the place of an output that was mapped by a wrong name.
        promised = [key for key in step.optional_inputs if key in mapped and key in sources]
        from_target = tuple(
            key for key in (*needed, *promised) if sources[key].outputs and not sources[key].column
        )
        is_fallback = conversation is not None and "response" in sources
        return Binding(sources, from_target, whole_row, is_fallback)

    def _holds_transcripts(self, response: Source | None) -> bool:
        """A table's cells and a target's outputs have no shape yet, but tools tell of an agent."""
        shape: Any = self.outline
        for key in (response and response.column) or ():
            shape = shape[0 if isinstance(key, int) else key]
        has_messages = isinstance(shape, list) and "role" in (shape[0] or ())
        return has_messages or self._top("tool_definitions") is not None

    def source_of(self, key: str, value: object) -> Source:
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
        """`names` are an input's own, and then its aliases."""
        key = names[0]
        # Or "answer", mapped as the truth, would also be the response and match itself.
        truths = truth_columns(mapped)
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


def _mapped_source(names: Sequence[str], mapped: Mapping[str, Source]) -> Source | None:
    return next((mapped[name] for name in names if name in mapped), None)


def overlay(default: Mapping[str, Any], own: Mapping[str, Any]) -> dict[str, Any]:
    """An evaluator's own mapping over the default one, whichever spelling each uses."""
    covered = {spelling for key in own for spelling in spellings_of(key)}
    return {**{key: value for key, value in default.items() if key not in covered}, **own}


def _reads_whole_row(step: Step) -> bool:
    return step.takes.form == "row" or (step.takes.form == "paths" and "item" in step.inputs)


def warn_of_unused_keys(
    owner: str, mapping: Mapping[str, Any], steps_by_owner: Mapping[str, list[Step]]
) -> None:
    steps = steps_by_owner.get(owner)
    if steps is None:
        hint = did_you_mean(owner, steps_by_owner)
        warn(f'There is a mapping for "{owner}", but no evaluator of that name.{hint}')
    if not steps or any(map(_reads_whole_row, steps)):
        return
    taken = [key for step in steps for key in (*step.inputs, *step.optional_inputs)]
    taken += [name for key in taken for name in namespaces.split(key)[1:] if name]
    # Mappings are commonly shared between evaluators, so the usual inputs are never a surprise.
    known = {*taken, *SPELLINGS, *LIKELY_COLUMNS, "messages"}
    for key in mapping:
        if key not in known:
            warn(f'{owner} maps "{key}", which nothing takes.{did_you_mean(key, sorted(known))}')
