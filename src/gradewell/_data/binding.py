"""Getting a step's inputs from a row and a target's output, once their sources are decided."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from gradewell._core.values import Fields
from gradewell._data.input_names import is_truth
from gradewell._data.paths import MISSING, Path, look_up, value_at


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


def truth_columns(mapped: Mapping[str, Source]) -> set[str]:
    """The names, in lower case, of the columns that are mapped as the truth."""
    columns = (source.column for key, source in mapped.items() if is_truth(key))
    return {str(column[-1]).casefold() for column in columns if column}
