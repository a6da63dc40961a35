"""Where each input comes from: a guess, unless the user chose otherwise."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

from gradewell._core.step import Step
from gradewell._data.conversation import message_columns
from gradewell._data.input_names import (
    HISTORIES,
    NEVER_FROM_TARGET,
    RETRIEVED,
    ROLES,
    SPELLINGS,
    TRUE_PASSAGE,
    gives_answer_away,
    guess_roles,
    holds_conversations,
    is_doubtful,
    lists_ids,
    role_of,
)
from gradewell._data.mapping import parse_reference, spelled
from gradewell._data.namespaces import JSON, TEXT, split
from gradewell._data.paths import find_name
from gradewell._data.scripts import user_messages
from gradewell._evaluators.listing import Listing
from gradewell._server.portal.new.rows import Data

Owner = Literal["target", "metrics"]

WHATEVER_IT_RETURNS = "returned"  # left to the engine, which knows an output under any name
PLAYED_INPUTS = (*SPELLINGS["query"], *HISTORIES, "session_id")  # of a live conversation

_RANKINGS = ("retrieved_ids", "retrieved_documents")
_RETURNED = {
    "response": "Its response",
    "tool_calls": "Its calls",
    **dict.fromkeys(("context", *_RANKINGS), "What it retrieved, or else the data's"),
}


@dataclass(frozen=True)
class Needs:
    required: tuple[str, ...] = ()
    optional: tuple[str, ...] = ()

    @property
    def all(self) -> tuple[str, ...]:
        return (*self.required, *self.optional)

    def without(self, supplied: Collection[str]) -> "Needs":
        required = tuple(name for name in self.required if name not in supplied)
        return Needs(required, tuple(name for name in self.optional if name not in supplied))


@dataclass(frozen=True)
class Wire:
    """One input, as the mapping step shows it. A source is a reference, or empty for none."""

    key: str
    name: str
    source: str
    guess: str
    columns: dict[str, str]  # the sources to choose from, with their labels
    outputs: dict[str, str]
    example: str
    is_doubtful: bool  # the source is a guess from the words in its name

    @property
    def may_be_returned(self) -> bool:
        return WHATEVER_IT_RETURNS in self.outputs


@dataclass
class Wiring:
    data: Data
    chosen: dict[str, str]
    outputs: Sequence[str] | None  # the target's known ones. None if there is no target
    declares_outputs: bool
    simulates: bool = False

    def needs_of(self, step: Step | Listing) -> Needs:
        """Where the rows' turns will be played, the conversation supplies some inputs."""
        needs = self._needs_of(step)
        is_played = self.simulates or user_messages(self.data.preview[0].get("turns"))
        return needs.without(PLAYED_INPUTS) if is_played and self.outputs is not None else needs

    def _needs_of(self, step: Step | Listing) -> Needs:
        if step.takes.form == "paths":
            names = (self._name_in(path) for path in step.inputs)
            return Needs(tuple(dict.fromkeys(filter(None, names))))
        told = ("conversation", *step.inputs)
        optional = tuple(name for name in step.optional_inputs if name not in told)
        if step.takes.conversation and (holds_conversations(self.data.columns) or self._chats):
            return Needs((), (*step.inputs, *optional))
        return Needs(step.inputs, optional)

    def _name_in(self, path: str) -> str | None:
        """What a template's slot needs mapped. One that names a column needs nothing."""
        namespace, head, rest = split(path)
        if namespace == "sample":
            reads_text = head in (TEXT, JSON, "") and "sample" not in self.data.columns
            return "response" if reads_text else None
        if head != rest or (head not in ROLES and find_name(head, self.data.columns)):
            return None
        return head

    def missing(self, needs: Needs, owner: Owner = "metrics") -> list[str]:
        return [name for name in needs.required if not self.wire(owner, name).source]

    def wire(self, owner: Owner, name: str) -> Wire:
        key = f"{owner}.{name}"
        outputs = self._outputs_for(name) if owner == "metrics" else {}
        guess = self._guess(name, is_for_target=owner == "target")
        source = self.chosen.get(key, guess)
        if source not in ("", *self._columns, *outputs):  # it was chosen for other data
            source = guess
        path = self._columns.get(source)
        example = "" if path is None else self.data.excerpt(self.data.preview[0], path)
        is_guessed = source == guess and self._is_doubtful(name, guess)
        return Wire(key, name, source, guess, self._columns, outputs, example, is_guessed)

    def _is_doubtful(self, name: str, guess: str) -> bool:
        reference = parse_reference(guess)
        if not reference or find_name(reference.path, (name, TRUE_PASSAGE)):
            return False
        if reference.origin == "target":
            return is_doubtful(role_of(name) or name, reference.path, ["ground_truth"])
        return is_doubtful(role_of(name) or name, reference.path, self.data.paths)

    def mapping(self, owner: Owner, names: Sequence[str]) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        for wire in (self.wire(owner, name) for name in names):
            if parse_reference(wire.source):
                mapping[wire.name] = wire.source
            elif wire.guess and not wire.source:  # or the engine would find it by its name
                mapping[wire.name] = {"literal": None}
        return mapping

    @cached_property
    def _columns(self) -> dict[str, str]:
        return {spelled("data", path): path for path in self.data.paths}

    def _outputs_for(self, name: str) -> dict[str, str]:
        if self.outputs is None:
            return {}
        if self.declares_outputs:
            return {spelled("target", each): each for each in self.outputs}
        own = name if name != "response" else None
        likely = {spelled("target", each): each for each in (own, *self.outputs) if each}
        return {WHATEVER_IT_RETURNS: _RETURNED[name], **likely} if name in _RETURNED else likely

    @cached_property
    def _roles(self) -> dict[str, str]:
        first, paths = self.data.preview[0], self.data.paths
        paths = [p for p in paths if p not in self._chats and not lists_ids(p, first.get(p))]
        return guess_roles(paths, has_responses=self.outputs is None)

    @cached_property
    def _chats(self) -> list[str]:
        """The columns that a run takes as its conversation, though they have another name."""
        is_answered = "response" in guess_roles(self.data.columns, has_responses=True)
        return [] if is_answered else message_columns(self.data.preview[0])

    def _guess(self, name: str, *, is_for_target: bool) -> str:
        role = role_of(name)
        if self.outputs is not None and not is_for_target:
            if output := self._output_for(name, role):
                return output
            if role == "response":
                return ""
            if sent := self._sent_as(role):
                return sent
        column = None if name in ROLES else find_name(name, self.data.paths)
        column = column or self._roles.get(role or "")
        if not column:
            return ""
        if is_for_target:
            is_asked_for = gives_answer_away(name) or not gives_answer_away(column)
            return spelled("data", column) if is_asked_for else ""
        is_by_name = find_name(column, (name, TRUE_PASSAGE))
        if is_by_name and WHATEVER_IT_RETURNS in self._outputs_for(name):
            return WHATEVER_IT_RETURNS  # or the column would win over what the target produces
        return spelled("data", column)

    def _sent_as(self, role: str | None) -> str | None:
        """The column that the user chose for the target, so that they need not choose twice."""
        for key, source in self.chosen.items():
            owner, _, name = key.partition(".")
            if owner == "target" and role and role_of(name) == role and source in self._columns:
                return source
        return None

    def _output_for(self, name: str, role: str | None) -> str | None:
        outputs = self.outputs or []
        if role in ("ground_truth", "query") or name in NEVER_FROM_TARGET:
            return None
        if name in _RANKINGS and not self.declares_outputs:
            return WHATEVER_IT_RETURNS
        if role == "response" and not self.declares_outputs:
            return WHATEVER_IT_RETURNS if name == "response" else spelled("target", "response")
        roles = guess_roles(outputs, has_responses=True)
        found = find_name(name, outputs) or roles.get(role or "")
        if found is None and name == "context":
            found = next((each for each in outputs if each in RETRIEVED), None)
        if found is None and role == "response":
            found = next((each for each in outputs if each not in roles.values()), None)
        return found and spelled("target", found)
