"""Where each input of a step comes from.

`Binder` decides that before any call, from the step, the mapping and the data's columns, and gives
a `Binding`, which then takes the values from each row. A run stores a hash of each step's sources,
and resumes only if they come out the same.
"""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

from gradewell._core.errors import InputError, nearest, warn
from gradewell._core.step import Step
from gradewell._core.values import Fields, digest
from gradewell._data.conversation import last_turn, text_of, with_settings
from gradewell._data.input_names import (
    LIKELY_COLUMNS,
    NEVER_FROM_TARGET,
    NO_ANSWER,
    ONLY_FROM_TARGET,
    RETRIEVED,
    SPELLINGS,
    TRUE_PASSAGE,
    gives_answer_away,
    holds_conversations,
    is_answer,
    is_truth,
    is_unanswerable,
    known_columns,
    lists_ids,
    spellings_of,
)
from gradewell._data.mapping import Reference, overlay, parse_reference
from gradewell._data.namespaces import (
    BARE_OUTPUT,
    CHOICES,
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
    text_in,
)
from gradewell._data.paths import MISSING, Path, find_name, find_path, leaves, look_up, value_at
from gradewell._data.recorded import (
    as_answered,
    as_asked,
    is_history_of,
    last_reply,
    without_answers,
)
from gradewell._data.scripts import is_played
from gradewell._data.traces.rows import traced_history
from gradewell._data.transcripts.formats import MESSAGE_KEYS

_SAMPLE_TEXT = f"sample.{TEXT}"
_RESPONSES = (_SAMPLE_TEXT, "item.response", "response", "answer")  # the first that a step has
_GIVEN = (*SPELLINGS["query"], "context", "tool_definitions")  # a target may only echo these
_PLAYED = (*SPELLINGS["query"], *SPELLINGS["conversation"], "session_id")


class Source(NamedTuple):
    """Where to look for one input: among the target's outputs, then in the row, or nowhere."""

    outputs: tuple[str, ...] = ()
    column: Path | None = None
    literal: tuple[Any, ...] = ()  # the value, if the mapping gives it outright
    synonyms: tuple[str, ...] = ()  # further outputs, which are no part of the stored hash
    or_last_reply: bool = False  # of the target's `messages`, if it has none of these outputs

    @property
    def is_target_only(self) -> bool:
        return bool(self.outputs) and not self.column

    def in_output(self, output: Fields) -> Any:
        for path in self.outputs + self.synonyms:
            value = look_up(output, path)
            if value is not MISSING and not (path in self.synonyms and lists_ids(path, value)):
                return value
        reply = last_reply(output.get("messages")) if self.or_last_reply else []
        return MISSING if reply == [] else reply

    def value(self, fields: Fields, output: Fields | None) -> Any:
        if self.literal:
            return self.literal[0]
        if output is not None and (value := self.in_output(output)) is not MISSING:
            return value
        return MISSING if self.column is None else value_at(fields, self.column)


_REPLY = Source((*SPELLINGS["response"], BARE_OUTPUT))
_OUTPUT_TEXT = Source(TEXT_PLACES, or_last_reply=True)
_NOTES = {
    "context": Source(("context",), synonyms=RETRIEVED),
    "tool_calls": Source(("tool_calls",)),
}


class Need(NamedTuple):
    """An input that the target has to supply, by any one of these sources.

    Attributes:
        when: "always" is on every row, and "answer" the same, where null will not do. "once" is on
            some row, since a reply with no calls may leave `tool_calls` out. "if_ever" is on all
            rows or on none: the data has it too, and a run must not mix the two.
    """

    key: str
    sources: tuple[Source, ...]
    when: Literal["always", "answer", "once", "if_ever"]

    def concerns(self, output: Fields) -> bool:
        """A live conversation has a query and messages of its own, whatever other rows have."""
        return not (self.when == "if_ever" and self.key in _PLAYED and is_played(output))

    def is_met(self, output: Fields) -> bool:
        absent = None if self.when == "answer" else MISSING
        values = (source.in_output(output) for source in self.sources)
        return any(value is not MISSING and value is not absent for value in values)


@dataclass(frozen=True)
class Binding:
    """One step's inputs, and their sources."""

    sources: dict[str, Source]
    needs: tuple[Need, ...] = ()
    form: str = "names"  # as in `Takes`
    # The inputs that hold a conversation on record, whose last turn the target answers anew.
    conversations: tuple[str, ...] = ()
    reply: Source = _REPLY
    takes_settings: bool = False  # the row's `system` and `tools` are its conversation's own
    needs_truth: bool = False  # which a live conversation has only for its last reply
    takes_no_answer: bool = False  # as `Takes.no_answer`

    @property
    def wiring(self) -> str:
        return digest({key: source[:3] for key, source in self.sources.items()})[:16]

    def inputs(self, fields: Fields, output: Fields | None) -> Fields:
        inputs = _whole_row(fields, output) if self.form == "row" else {}
        for name, source in self.sources.items():
            if (value := source.value(fields, output)) is not MISSING:
                inputs[name] = value
        if self.takes_no_answer and is_unanswerable(fields):
            inputs["ground_truth"] = NO_ANSWER
        if output and is_played(output):
            return self._played(inputs, fields, output)
        if self.form == "turns" and (history := traced_history(fields)):
            inputs.setdefault("history", history)
        if self.takes_settings and "conversation" in inputs:
            column = self.sources["conversation"].column or ("",)
            prefix = "inputs." if str(column[-1]).startswith("inputs.") else ""  # in an export
            beside = value_at(fields, column[:-1])
            if isinstance(beside, dict):
                beside = {name.removeprefix(prefix): value for name, value in beside.items()}
                inputs["conversation"] = with_settings(inputs["conversation"], beside)
        for name in self.conversations if output else ():
            source = self.sources.get(name, Source((name,)))
            if inputs.get(name) and output and source.in_output(output) is MISSING:
                inputs = self._answered(name, inputs, output)
        return inputs

    def _played(self, inputs: Fields, fields: Fields, output: Fields) -> Fields:
        """A step that scores turns gets the whole conversation, and any other its last turn."""
        if self.form == "turns" and self.needs_truth:
            inputs.pop("conversation", None)
        if self.form != "turns" or self.needs_truth:
            return inputs | {
                key: output["query"] for key in SPELLINGS["query"] if key in self.sources
            }
        replies = (*SPELLINGS["response"], "tool_calls")
        made = [key for key in replies if self.sources.get(key, Source()).outputs]
        inputs = {
            k: v for k, v in inputs.items() if k not in (*SPELLINGS["query"], *made, "context")
        }
        if (context := self.sources.get("context", Source()).value(fields, None)) is not MISSING:
            inputs["context"] = context  # the row's, for the turns that have none
        return inputs | {"conversation": output["conversation"]}

    def _answered(self, name: str, inputs: Fields, output: Fields) -> Fields:
        """The inputs, such that the target's reply is scored and not the one on record."""
        conversation = inputs[name]
        if self.form != "turns":
            if _is_history(conversation, inputs, self.sources):
                return inputs
            notes = {key: each.in_output(output) for key, each in _NOTES.items()}
            notes = {key: value for key, value in notes.items() if value is not MISSING}
            reply = self.reply.in_output(output)
            return inputs | {
                name: as_answered(conversation, None if reply is MISSING else reply, notes)
            }
        made = {key for key, each in self.sources.items() if each.in_output(output) is not MISSING}
        if not made or text_of(inputs.get("response")):  # an evaluator sets it in the last turn
            return inputs
        own = {k: v for k, v in inputs.items() if k != name and (k in made or text_of(v))}
        return last_turn(conversation).values | {"response": ""} | own


def _whole_row(fields: Fields, output: Fields | None) -> Fields:
    """Every column and output. The answer is the target's alone, and the truth the data's."""
    if output is None:
        return dict(fields)
    kept = {name: value for name, value in fields.items() if name not in ONLY_FROM_TARGET}
    return kept | output | {name: fields[name] for name in NEVER_FROM_TARGET if name in fields}


def _is_history(conversation: Any, inputs: Fields, named: Collection[str]) -> bool:
    """Whether a step takes a query too, which is then the user's last turn."""
    queries = (inputs.get(key) for key in SPELLINGS["query"] if key in named)
    return any(is_history_of(conversation, query) for query in queries)


@dataclass(frozen=True)
class PathBinding(Binding):
    """Gives `item` and `sample` whole. A source such as "item.x" replaces one name in them."""

    reads_sample: bool = False

    def inputs(self, fields: Fields, output: Fields | None) -> Fields:
        found: dict[str, Fields] = {"item": {}, "sample": {}}
        for key, source in self.sources.items():
            namespace, _, name = key.partition(".")
            value = source.value(fields, output)
            found[namespace][name] = (
                text_in(value) if source.outputs == TEXT_PLACES and namespace == "item" else value
            )
        given = found["sample"].pop("", None)
        if output and is_played(output):
            found["item"] |= dict.fromkeys(SPELLINGS["query"], output["query"])
        return {
            "item": overlaid(item_of(fields), found["item"]),
            "sample": sample_of(given, found["sample"]) if self.reads_sample else {},
        }


@dataclass(frozen=True, kw_only=True)
class TargetBinding(Binding):
    """Keeps from a target the answers that it did not ask for by name."""

    plain: Binding
    named: frozenset[str]  # the inputs that it names, or that are mapped to it
    truths: frozenset[Path]  # the columns that evaluators check its answers against

    def inputs(self, fields: Fields, output: Fields | None) -> Fields:
        inputs = self.plain.inputs(fields, None)
        if self.form == "paths":
            return inputs | {"item": self._handed(inputs["item"])}
        return self._handed(inputs)

    def _handed(self, values: Fields) -> Fields:
        handed = without_answers(values, self.truths) if self.form in ("row", "paths") else {}
        handed |= {name: values[name] for name in values if name in self.named}
        return handed | {
            name: as_asked(handed[name])
            for name in self.conversations
            if handed.get(name) and not _is_history(values[name], values, self.named - {name})
        }


@dataclass(frozen=True)
class Binder:
    """Binds steps to one dataset."""

    label: str
    outline: dict[str, Any]
    has_target: bool
    suggest_mapping: Callable[[str, str], str]  # in the words of the door that the user came by
    blank: Collection[str] = ()  # the columns that no row fills, or only with passages' ids
    message_columns: Sequence[str] = ()  # those that hold a conversation under another name
    matched: dict[str, str] = field(default_factory=dict)  # inputs found under another name, so far

    def bind(self, name: str, step: Step, mapping: Mapping[str, Any]) -> Binding:
        """An evaluator's input comes from where it is mapped, or else from what has its name."""
        mapped = {key: self._source_of(key, value) for key, value in mapping.items()}
        if step.takes.form == "paths":
            binding: Binding = _PathBinder(self, name, step.inputs, mapped).binding()
        else:
            sources = self._sources(step, mapped)
            self._add_known_columns(step, sources, mapped, with_outputs=not self.has_target)
            self._add_other_contexts(step, sources, mapped)
            needed = self._needed(name, step, sources, mapped)
            binding = _by_names(step, sources)
            if self.has_target:
                binding = self._after_target(step, binding, needed, mapped)
        _refuse_self_check(name, step, binding.sources, self._by_name(["response"], mapped))
        return binding

    def bind_target(
        self,
        target: Step,
        default: Mapping[str, Any],
        own: Mapping[str, Any],
        truths: Collection[Path] = (),
    ) -> Binding:
        """The target's inputs come from the row alone. It must not see the columns in `truths`."""
        binder, form = replace(self, has_target=False), target.takes.form
        shared = {k: v for k, v in default.items() if self._feeds(target, k, v, truths)}
        mapped = {k: binder._source_of(k, v) for k, v in overlay(shared, own).items()}
        if form == "paths":
            plain: Binding = _PathBinder(binder, "the target", target.inputs, mapped).binding()
            sources = {key.removeprefix("item."): each for key, each in plain.sources.items()}
            read = (find_name(name, item_of(self.outline)) for name in target.optional_inputs)
            named = {*sources, *filter(None, read)}
        else:
            found = binder._sources(target, mapped)
            binder._add_known_columns(target, found, mapped, with_outputs=False)
            if "context" in target.inputs:
                binder._add_other_contexts(target, found, mapped)
            binder._needed("the target", target, found, mapped)
            asked_for = {*target.inputs, *(s for key in mapped for s in spellings_of(key))}
            sources = {k: s for k, s in found.items() if k in asked_for or _is_own_column(k, s)}
            plain, named = _by_names(target, sources), set(sources)
        passage = sources.get("context", Source()).column
        if passage and passage == self._top(TRUE_PASSAGE) and "context" not in mapped:
            warn(f"The target cannot do without a context, so it is given the {TRUE_PASSAGE}.")
        return TargetBinding(
            plain.sources,
            form=form,
            conversations=self._conversations(
                sources, named, "item" in target.inputs or form == "row"
            ),
            plain=plain,
            named=frozenset(named),
            truths=frozenset([*truths, *(("item", *path) for path in truths)]),
        )

    def _feeds(self, target: Step, key: str, value: Any, truths: Collection[Path]) -> bool:
        """Whether an entry of the default mapping, written mainly for the evaluators, applies."""
        reference, names = parse_reference(value), set(spellings_of(key))
        if reference is None or reference.origin == "target" or names.isdisjoint(target.all_inputs):
            return False
        is_optional = names.isdisjoint({*target.inputs, *names_read(target.inputs, "item")})
        is_secret = gives_answer_away(reference.path) or self._column(reference.path) in truths
        if is_optional and not is_truth(key) and (is_secret or not self._column(reference.path)):
            return False
        return reference.origin == "row" or key not in self.outline

    def _sources(self, step: Step, mapped: Mapping[str, Source]) -> dict[str, Source]:
        sources = dict(mapped) if step.takes.form == "row" else {}
        wanted = list(step.all_inputs)
        told: list[str] = []  # the usual inputs, where a mapped conversation supplies them
        if step.takes.conversation:
            if holds_conversations(mapped):
                kept = [key for key in step.optional_inputs if key not in LIKELY_COLUMNS]
                wanted, told = kept, [key for key in wanted if key not in kept]
            wanted.append("conversation")
        for key in wanted:
            if source := self._source_for(key, wanted, mapped):
                sources[key] = source
        if self.has_target and told and not sources["conversation"].is_target_only:
            found = {key: self._source_for(key, told, mapped) for key in told}
            sources |= {k: s._replace(column=None) for k, s in found.items() if s and s.outputs}
        return sources

    def _source_for(
        self, key: str, wanted: Collection[str], mapped: Mapping[str, Source]
    ) -> Source | None:
        names = [name for name in spellings_of(key) if name == key or name not in wanted]
        given = next((mapped[name] for name in names if name in mapped), None)
        return given or self._by_name(names, mapped)

    def _add_known_columns(
        self,
        step: Step,
        sources: dict[str, Source],
        mapped: Mapping[str, Source],
        *,
        with_outputs: bool,
    ) -> None:
        """Where a required input has no column, read the data as another tool's, or an export."""

        def match(key: str, *others: str) -> bool:
            source = sources.get(key, Source())
            is_filled = source.column and source.column[0] not in self.blank
            if is_filled or any(name in mapped for name in spellings_of(key)):
                return False
            if self.has_target and not {*ONLY_FROM_TARGET}.isdisjoint(spellings_of(key)):
                return False
            used = [each.column[0] for each in {**sources, **mapped}.values() if each.column]
            column = self.known_column(key, used, *others, with_outputs=with_outputs)
            if column:
                sources[key] = source._replace(column=column)
            return bool(column)

        told: tuple[str, ...] = ()  # the inputs that a conversation supplies
        if holds_conversations(mapped) or sources.get("conversation", Source()).column:
            if step.takes.conversation:
                return
        elif step.takes.reads_conversation or "conversation" in step.inputs:
            lacks_input = self.has_target or not all(map(sources.get, step.inputs))
            responses = (*SPELLINGS["response"], *known_columns("response", with_outputs=False))
            has_response = "response" in mapped or any(map(self._top, responses))
            is_needed = (lacks_input or step.takes.also_conversation) and not has_response
            if is_needed and match("conversation", *self.message_columns):
                # An export holds its target's reply, which counts and not the one on record.
                is_answered = any(map(self._top, known_columns("response")))
                told = ("query",) if is_answered else ("query", "response", "tool_calls")
        matches = [match(key) for key in step.inputs if key not in told]
        for key in step.optional_inputs if told or any(matches) else ():
            if key not in told:
                match(key)

    def known_column(
        self, key: str, used: Collection[object], *others: str, with_outputs: bool
    ) -> Path | None:
        names = (*known_columns(key, with_outputs=with_outputs), *others)
        for column in filter(None, map(self._top, names)):
            if column[0] not in used and column[0] not in self.blank:
                self.matched[key] = str(column[0])
                return column
        return None

    def _add_other_contexts(
        self, step: Step, sources: dict[str, Source], mapped: Mapping[str, Source]
    ) -> None:
        """The context is what the target retrieved, by any name, or else the true passage."""
        if "context" not in step.all_inputs:
            return
        source = sources.get("context", Source())
        if source.outputs == ("context",):
            others = tuple(name for name in RETRIEVED if name not in step.all_inputs)
            source = sources["context"] = source._replace(synonyms=others)
        # It may show whether an answer is supported, but never how well an app retrieves.
        would_mislead = self.has_target and not any(map(is_answer, step.all_inputs))
        would_mislead |= TRUE_PASSAGE in step.all_inputs or any(map(self._top, RETRIEVED))
        is_open = not source.column and "context" not in mapped and not holds_conversations(mapped)
        if is_open and not would_mislead and (column := self._top(TRUE_PASSAGE)):
            sources["context"] = source._replace(column=column)

    def _needed(
        self, name: str, step: Step, sources: Mapping[str, Source], mapped: Mapping[str, Source]
    ) -> Sequence[str]:
        """The required inputs, less those that a conversation or a transcript will supply."""
        conversation = sources.get("conversation") if step.takes.conversation else None
        needed: Sequence[str] = step.inputs
        if conversation and conversation.column:
            needed = ()
        elif conversation and holds_conversations(mapped):
            needed = ("conversation",)
        elif step.takes.in_transcript and self._holds_transcripts(sources.get("response")):
            needed = [key for key in step.inputs if key not in step.takes.in_transcript]
        for key in needed:
            if key not in sources:
                error = self.no_column(key, f"which {name} needs", key)
                raise InputError(f"{error}\n{step.takes.other_cure}".strip())
        return needed

    def _after_target(
        self, step: Step, binding: Binding, needed: Sequence[str], mapped: Mapping[str, Source]
    ) -> Binding:
        """An evaluator's binding with what it needs of the target, whose answer is what counts."""
        sources, is_whole = dict(binding.sources), step.takes.form == "row"
        reply = mapped.get("response") or self._by_name(SPELLINGS["response"], mapped) or _REPLY
        if is_whole and "response" in self.outline:
            sources.setdefault("response", reply)
        for key in ONLY_FROM_TARGET:
            if key in sources and sources[key].outputs:
                sources[key] = sources[key]._replace(column=None)
        for key in () if step.takes.reads_conversation else SPELLINGS["response"]:
            if key in sources and BARE_OUTPUT in sources[key].outputs:
                sources[key] = sources[key]._replace(or_last_reply=True)
        conversations = self._conversations(sources, (), is_whole) if reply.outputs else ()
        binding = replace(binding, sources=sources, conversations=conversations, reply=reply)
        # A default must not take the place of an output that was mapped by a wrong name.
        promised = [key for key in step.optional_inputs if key in mapped and key in sources]
        return replace(binding, needs=tuple(self._needs(binding, [*needed, *promised])))

    def _needs(self, binding: Binding, needed: Sequence[str]) -> Iterator[Need]:
        made = {key: source for key, source in binding.sources.items() if source.outputs}
        whole = (
            (made["conversation"],) if binding.form == "turns" and "conversation" in made else ()
        )
        for key in needed:
            if key in made and made[key].is_target_only:
                when: Any = {"response": "answer", "tool_calls": "once"}.get(key, "always")
                calls = (made["tool_calls"],) if key == "response" and "tool_calls" in made else ()
                yield Need(key, (made[key], *whole, *calls), when)
        answers = {key: source for key, source in made.items() if key not in _GIVEN}
        if "tool_calls" in answers or (binding.conversations and binding.form != "turns"):
            answers.setdefault("response", binding.reply)
        if key := next(filter(is_answer, answers), ""):
            yield Need(key, (answers[key], *answers.values()), "answer")
        if binding.form == "row":
            others = (name for name in self.outline if name not in binding.sources)
            made |= {n: Source((n,), (n,)) for n in others if n not in ONLY_FROM_TARGET}
        for key, source in made.items():
            is_on_record = source.column or (key == "context" and binding.conversations)
            if is_on_record and key not in NEVER_FROM_TARGET and key not in binding.conversations:
                yield Need(key, (source,), "if_ever")

    def _conversations(
        self, sources: Mapping[str, Source], named: Collection[str], takes_all: bool
    ) -> tuple[str, ...]:
        """The inputs that are a conversation in the data, by their own names or their columns'."""
        columns = {key: str(each.column[-1]) for key, each in sources.items() if each.column}
        others = (*named, *(item_of(self.outline) if takes_all else ()))
        columns = {name: name for name in others if name not in sources} | columns
        names = (*SPELLINGS["conversation"], *self.message_columns)
        return tuple(k for k, c in columns.items() if find_name(k, names) or find_name(c, names))

    def _holds_transcripts(self, response: Source | None) -> bool:
        """A table's cells and a target's outputs have no shape yet, but tools tell of an agent."""
        shape = _shape_at(self.outline, (response and response.column) or ())
        has_messages = isinstance(shape, list) and not MESSAGE_KEYS.isdisjoint(shape[0] or ())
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
        # The rows may be wrapped, or be an export.
        column = next(
            filter(None, (self._column(p + path) for p in ("", "item.", "inputs."))), None
        )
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
        if "response" not in names:
            return Source(tuple(names), column)
        taken = {path for k, s in mapped.items() if _is_checked_against(k) for path in s.outputs}
        return Source((key, *(n for n in (*names[1:], BARE_OUTPUT) if n not in taken)), column)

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
        cure = f"Its columns are: {listed}. Try {self.suggest_mapping(key, guess)}"
        if len(columns) == 1 and find_name(column, listed.split(",")):
            cure = (
                f'All of it is in one column, "{listed}", as when text is pasted into a '
                "spreadsheet. Split that at its commas (Text to Columns), and save it again."
            )
        return InputError(f'{self.label} has no column "{column}", {role}.\n{cure}')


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
        self._reads_text = bool(self._sample_names & {"", TEXT, JSON, CHOICES})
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
        for key in (_SAMPLE_TEXT, "item.response", f"sample.{TOOLS}", "item.tool_calls"):
            if key in self._sources and self._sources[key].outputs:
                self._sources[key] = self._sources[key]._replace(column=None)
        needs = [
            Need(key, (source,), "if_ever" if source.column else _when_needed(key))
            for key in dict.fromkeys(self._needed)
            if (source := self._sources[key]).outputs
        ]
        return PathBinding(
            self._sources, tuple(needs), "paths", reads_sample=bool(self._sample_names)
        )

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
            sources[_SAMPLE_TEXT] = _OUTPUT_TEXT
        elif not self._sample_has(TEXT_PLACES):
            name = response_name(self._item, self._paths)
            if name and (name == "response" or name.casefold() not in _truth_columns(sources)):
                sources[_SAMPLE_TEXT] = Source(column=self._column(name))
            elif source := self._known("response"):
                sources[_SAMPLE_TEXT] = source

    def _need_of_item(self, head: str, rest: str) -> None:
        if self._is_mapped("item", head, rest):
            return
        if head == rest == "context" and (source := self._context()):
            self._sources["item.context"] = source
            self._needed.append("item.context")
            return
        is_targets = head == "response" and self._binder.has_target and not self._sample_names
        if not is_targets and find_path(self._item, rest, in_outline=True) is not None:
            return
        source = _OUTPUT_TEXT if is_targets else self._by_alias(head)
        source = source or (None if find_name(head, self._item) else self._known(head))
        if source is None:
            is_wrapped = self._item is not self._binder.outline
            raise self._no_column(f"item.{rest}" if is_wrapped else rest, rest)
        self._sources[f"item.{head}"] = source
        self._needed.append(f"item.{head}")

    def _context(self) -> Source | None:
        """Where `item.context` comes from, unless it is simply the row's own."""
        name = find_name("context", self._item)
        passage = TRUE_PASSAGE not in self._item_names and find_name(TRUE_PASSAGE, self._item)
        column = self._column(found) if (found := name or passage) else None
        column = column or (self._known("context") or Source()).column
        if self._binder.has_target and not self._sample_names:  # where the item stands for all
            return Source(("context",), column, synonyms=RETRIEVED)
        return Source(column=column) if column and not name else None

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

    def _known(self, key: str) -> Source | None:
        used = [*self._item_names, *(s.column[0] for s in self._sources.values() if s.column)]
        # Only the response: a target's own template must not be filled with an earlier output.
        column = self._binder.known_column(key, used, with_outputs=key == "response")
        return Source(column=column) if column else None

    def _need_of_sample(self, head: str, rest: str) -> None:
        if self._is_mapped("sample", head, rest):
            return
        if head in (TEXT, JSON, CHOICES):
            if head != TEXT and self._sample_has([head]):
                return
            if not self._is_mapped("sample", TEXT, TEXT) and not self._sample_has(TEXT_PLACES):
                raise self._no_column("response", "response", f" for sample.{head}")
        elif not self._binder.has_target:
            places = (*TOOL_PLACES, CHOICES, "output[*].type") if head == TOOLS else (rest,)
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


def _by_names(step: Step, sources: dict[str, Source]) -> Binding:
    column = sources.get("conversation", Source()).column
    takes_settings = step.takes.reads_conversation and bool(column)
    needs_truth = {"ground_truth", "response"}.issubset(step.inputs)
    return Binding(
        sources,
        form=step.takes.form,
        takes_settings=takes_settings,
        needs_truth=needs_truth,
        takes_no_answer=step.takes.no_answer,
    )


def _truth_columns(mapped: Mapping[str, Source]) -> set[str]:
    """The names, in lower case, of the columns that are mapped as the truth."""
    columns = (source.column for key, source in mapped.items() if is_truth(key))
    return {str(column[-1]).casefold() for column in columns if column}


def _when_needed(path: str) -> Literal["always", "answer", "once"]:
    if path in _RESPONSES:
        return "answer"
    return "once" if path.endswith((TOOLS, "tool_calls")) else "always"


def _is_own_column(key: str, source: Source) -> bool:
    """Whether an optional input was found by its name, and not as a stand-in or a stray leaf."""
    if source.column is None or key in ("query", "question", "conversation", "context"):
        return True
    return source.column[:-1] in ((), ("item",)) and bool(find_name(key, [str(source.column[-1])]))


def _is_checked_against(key: str) -> bool:
    return is_truth(key) or key.removeprefix("item.") == "context"


def _refuse_self_check(
    name: str, step: Step, sources: Mapping[str, Source], by_name: Source | None
) -> None:
    """`by_name` is the response of a step that has no source for it, but reads the whole row."""
    response = next((sources[key] for key in _RESPONSES if key in sources), None)
    if step.takes.form == "row" or "item.response" in step.inputs:
        response = response or by_name
    taken = {*step.all_inputs, *(sources if step.takes.form == "row" else ())}
    for key, source in sources.items():
        if response and key in taken and _is_checked_against(key) and _is_same(source, response):
            key = key.removeprefix("item.")
            raise InputError(
                f"{name} would check the response against itself, since its {key} comes from the "
                f"same place. Map {key} to what the response should be checked against."
            )


def _is_same(one: Source, other: Source) -> bool:
    if one.outputs or other.outputs:
        return one.outputs[:1] == other.outputs[:1]
    return one.column is not None and one.column == other.column


def _shape_at(outline: Any, column: Path) -> Any:
    for key in column:
        outline = outline[0 if isinstance(outline, list) else key]
    return outline
