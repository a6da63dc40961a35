"""Deciding, before any call, where each input of a step comes from."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from gradewell._core.errors import InputError, did_you_mean, nearest, warn
from gradewell._core.step import Step
from gradewell._core.values import Fields
from gradewell._data import namespaces
from gradewell._data.namespaces import BARE_OUTPUT
from gradewell._data.paths import MISSING, Path, find_name, find_path, leaves, look_up, value_at
from gradewell._data.references import Reference, parse_reference

_SPELLINGS = {
    "response": ("response", "answer"),
    "answer": ("answer", "response"),
    "query": ("query", "question"),
    "question": ("question", "query"),
    "conversation": ("conversation", "messages"),
}
LIKELY_COLUMNS = {
    "ground_truth": ("expected", "reference", "truth", "gold", "label", "ideal", "correct"),
    "response": ("output", "prediction", "completion", "reply", "actual", "generated"),
    "query": ("prompt", "input", "queries", "request"),
    "context": ("document", "passage", "source", "retrieved", "chunk"),
}
_TRUTH_WORDS = ("truth", "expected", "reference", "gold", "ideal")


class Source(NamedTuple):
    """Where to look for one input: among the target's outputs, then in the row, or nowhere."""

    outputs: tuple[str, ...] = ()
    column: Path | None = None
    literal: tuple[Any, ...] = ()  # the value, if the mapping gives it outright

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
    takes_other_inputs: bool
    conversation_is_fallback: bool  # for rows that have no response

    def inputs(self, fields: Fields, output: Fields | None) -> Fields:
        inputs = {**fields, **(output or {})} if self.takes_other_inputs else {}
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
class Binder:
    """Binds steps to one dataset."""

    label: str
    outline: dict[str, Any]
    has_target: bool
    suggest_mapping: Callable[[str, str], str]  # in the words of the door that the user came by

    def bind(self, name: str, step: Step, mapping: Mapping[str, Any]) -> Binding:
        mapped = {key: self.source_of(key, value) for key, value in mapping.items()}
        if step.takes_paths:
            from gradewell._data.path_binding import PathBinder  # which builds on this module

            return PathBinder(self, name, step.inputs, mapped).binding()
        sources = dict(mapped) if step.takes_other_inputs else {}
        wanted = [*step.inputs, *step.optional_inputs]
        chosen = _mapped_source(spellings_of("conversation"), mapped)
        if step.takes_conversation:
            beside = [key for key in step.optional_inputs if key not in LIKELY_COLUMNS]
            wanted = [*(beside if chosen else wanted), "conversation"]
        for key in wanted:
            names = [name for name in spellings_of(key) if name == key or name not in wanted]
            if source := _mapped_source(names, mapped) or self._by_name(names, mapped):
                sources[key] = source
        conversation = sources.get("conversation") if step.takes_conversation else None
        if conversation and (conversation.column or chosen):
            needed: tuple[str, ...] = () if conversation.column else ("conversation",)
        else:
            needed = step.inputs
        if step.found_in_transcript and self._holds_transcripts(sources.get("response")):
            needed = tuple(key for key in needed if key not in step.found_in_transcript)
        for key in needed:
            if key not in sources:
                error = self.no_column(key, f"which {name} needs", key)
                raise InputError(f"{error}\n{step.other_cure}".strip())
        # A default must not take the place of an output that was mapped by a wrong name.
        promised = [key for key in step.optional_inputs if key in mapped and key in sources]
        from_target = tuple(
            key for key in (*needed, *promised) if sources[key].outputs and not sources[key].column
        )
        is_fallback = conversation is not None and "response" in sources
        return Binding(sources, from_target, step.takes_other_inputs, is_fallback)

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
        if origin == "row" and self.has_target and not _is_truth(key):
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
        # The app under test is never presumed to supply the truth that it is checked against.
        if not self.has_target or key in ("ground_truth", "baseline", "expected_tool_calls"):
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


def spellings_of(key: str) -> tuple[str, ...]:
    return _SPELLINGS.get(key, (key,))


def _mapped_source(names: Sequence[str], mapped: Mapping[str, Source]) -> Source | None:
    return next((mapped[name] for name in names if name in mapped), None)


def _is_truth(key: str) -> bool:
    """Whether an input's name says that it is what the response is checked against."""
    return any(hint in key.casefold() for hint in _TRUTH_WORDS)


def truth_columns(mapped: Mapping[str, Source]) -> set[str]:
    """The names, in lower case, of the columns that are mapped as the truth."""
    columns = (source.column for key, source in mapped.items() if _is_truth(key))
    return {str(column[-1]).casefold() for column in columns if column}


def holds_conversations(columns: Any) -> bool:
    return any(name in columns for name in _SPELLINGS["conversation"])


def overlay(default: Mapping[str, Any], own: Mapping[str, Any]) -> dict[str, Any]:
    """An evaluator's own mapping over the default one, whichever spelling each uses."""
    covered = {spelling for key in own for spelling in spellings_of(key)}
    return {**{key: value for key, value in default.items() if key not in covered}, **own}


def warn_of_unused_keys(
    owner: str, mapping: Mapping[str, Any], steps_by_owner: Mapping[str, list[Step]]
) -> None:
    steps = steps_by_owner.get(owner)
    if steps is None:
        hint = did_you_mean(owner, steps_by_owner)
        warn(f'There is a mapping for "{owner}", but no evaluator of that name.{hint}')
    if not steps or any(step.takes_other_inputs for step in steps):
        return
    taken = [key for step in steps for key in (*step.inputs, *step.optional_inputs)]
    taken += [name for key in taken for name in namespaces.split(key)[1:] if name]
    # Mappings are commonly shared between evaluators, so the usual inputs are never a surprise.
    known = {*taken, *_SPELLINGS, *LIKELY_COLUMNS, "messages"}
    for key in mapping:
        if key not in known:
            warn(f'{owner} maps "{key}", which nothing takes.{did_you_mean(key, sorted(known))}')
