"""Planning a run's live conversations: which rows are played, and who plays the user."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from gradewell._core.errors import InputError, warn
from gradewell._data.binding import Binder, Binding
from gradewell._data.dataset import Dataset
from gradewell._data.input_names import spellings_of
from gradewell._data.mapping import Reference, parse_reference
from gradewell._data.namespaces import names_read
from gradewell._data.paths import find_name
from gradewell._data.scripts import LiveColumns
from gradewell._engine.job import DEFAULT_MAPPING, TARGET_MAPPING, Job
from gradewell._models.connection import Connection
from gradewell._targets.base import StoredOutputs, Target
from gradewell._targets.dialogue import TurnInputs
from gradewell._targets.player import Player
from gradewell._targets.simulated_user import SimulatedUser


@dataclass(frozen=True)
class Live:
    """What a job's data holds for live conversations."""

    job: Job
    columns: LiveColumns
    inputs: TurnInputs
    has_contexts: bool  # in some message
    has_later_turns: bool

    def for_evaluators(self, binder: Binder) -> Binder:
        """The user's last message serves as a query."""
        chats = [name for name in binder.message_columns if name != self.columns.turns]
        outline = {self.columns.query: None} | binder.outline
        return replace(binder, outline=outline, message_columns=chats)

    def for_target(self, binder: Binder) -> Binder:
        outline = {self.columns.query: None, "query": None}  # so that neither is added again
        added = self.inputs.columns(binder.outline | outline)
        added |= {"context": None} if self.has_contexts else {}
        return replace(binder, outline=added | binder.outline)

    def player(self, binding: Binding) -> Player | None:
        if isinstance(self.job.target, StoredOutputs):
            return None
        if self.has_later_turns and not (
            self.inputs.takes_history or self.inputs.takes("session_id")
        ):
            warn(
                "The target takes neither the history nor a session, so it answers each turn as if "
                "it were the first. Have it take history, messages or session_id; an endpoint's "
                "body names them, as in {{session_id}}."
            )
        outputs = {
            name: reference.path
            for name in ("response", "context", "tool_calls")
            for key, reference in _references(self.job, *self.job.evaluators, DEFAULT_MAPPING)
            if key in spellings_of(name) and reference.origin != "data"
        }
        return Player(self.columns, self.inputs, binding, outputs, _user(self.job))


def live_in(job: Job, dataset: Dataset) -> Live | None:
    """None if no row is a live conversation, or was one in the run whose outputs are scored."""
    is_stored = isinstance(job.target, StoredOutputs)
    if job.max_turns is not None and not job.simulate:
        raise InputError("max_turns limits a simulated user. Simulate one, or leave it out.")
    if job.simulate and (is_stored or not job.target):
        raise InputError("A simulated user needs a target to talk to. Give one.")
    if not job.target:
        return None
    turns, tasks = not _reads_turns(job, job.target), bool(job.simulate) or is_stored
    columns = LiveColumns.among(dataset.outline, turns=turns, tasks=tasks)
    plays = has_tasks = has_contexts = has_later_turns = False
    for opening, task, _ in map(columns.script, dataset.rows() if columns.turns or tasks else ()):
        plays = plays or bool(opening or task)
        has_tasks = has_tasks or bool(task)
        has_contexts = has_contexts or any("context" in each for each in opening)
        has_later_turns = has_later_turns or len(opening) > 1
        if is_stored and (plays or not (columns.turns or columns.task)):
            break
    if job.simulate and not has_tasks:
        raise InputError(
            f'A simulated user needs a "task" that says what it is after, and no row of '
            f"{dataset.label} has one. Its columns are: {', '.join(dataset.columns[:30])}."
        )
    if not plays:
        return None
    return Live(job, columns, TurnInputs(job.target), has_contexts, has_later_turns or has_tasks)


def _reads_turns(job: Job, target: Target) -> bool:
    """Whether the target is given that column itself, which is then plain data."""
    mapped = _references(job, DEFAULT_MAPPING, TARGET_MAPPING)
    paths = (f"item.{each.path}" for key, each in mapped if _is_input(key, target))
    return bool(find_name("turns", [*target.all_inputs, *names_read(paths, "item")]))


def _is_input(key: str, target: Target) -> bool:
    return target.takes.form == "row" or not set(spellings_of(key)).isdisjoint(target.all_inputs)


def _references(job: Job, *owners: str) -> Iterator[tuple[str, Reference]]:
    for owner in owners:
        for key, value in job.mappings.get(owner, {}).items():
            if reference := parse_reference(value):
                yield key, reference


def _user(job: Job) -> SimulatedUser | None:
    if not job.simulate:
        return None
    judges = (each for step in job.evaluators.values() for each in step.connections)
    model = job.simulate if isinstance(job.simulate, Connection) else next(judges, None)
    if model is None:
        raise InputError(
            "A simulated user needs a model. Name a judge, or give --simulator MODEL or "
            "simulate=MODEL."
        )
    return SimulatedUser(model, job.max_turns)
