"""Checking a target's replies against what the evaluators need, which no plan can do beforehand.

A row's fate follows from the run's replies as a whole, and never from the order of their arrival.
"""

import asyncio
import contextlib
from collections.abc import AsyncIterator

from gradewell._core.errors import InputError, nearest
from gradewell._core.scores import Failure, Outcome
from gradewell._core.step import Step
from gradewell._core.values import Fields
from gradewell._data.binding import Need
from gradewell._data.input_names import TRUE_PASSAGE, lists_ids
from gradewell._data.paths import find_name
from gradewell._engine.plan import Bound, Plan
from gradewell._targets.outputs import excerpt, object_in

_FIRST_CALLS = 5  # one odd reply may be of no use; this many from the start are a mistake
_SHORT_RUN = 50  # rows. It goes on past unreadable replies, which may only be an outage


class TargetCheck:
    """Holds back all but the first calls until a reply shows that the set-up works."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        needs = [(bound.name, need) for bound in plan.evaluators for need in bound.binding.needs]
        self._unmet = [(name, need) for name, need in needs if need.when != "if_ever"]
        # Inputs that the data has too, and of those, the ones that some reply had or lacked.
        self._contested = {need for _, need in needs if need.when == "if_ever"}
        self._supplied: set[Need] = set()
        self._omitted: set[Need] = set()
        self._has_answered = False
        self._useless: list[Outcome] = []
        self._in_flight = 0
        self._call_ended = asyncio.Event()
        self._queue = asyncio.Lock()

    @property
    def is_proven(self) -> bool:
        """Whether each output that is needed has been in some reply."""
        return self._has_answered and not self._unmet

    @property
    def is_settled(self) -> bool:
        """Whether no further reply can tell anything."""
        return self.is_proven and not self._contested

    @property
    def is_mixed(self) -> bool:
        """Whether a row may have been scored on the data's value, before the target had one."""
        return bool(self._supplied & self._omitted)

    @contextlib.asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        """Hold this while the target is called, and `see` its outcome before letting go."""
        if not self.is_proven:
            async with self._queue:
                while self._in_flight and not self._has_room():
                    self._call_ended.clear()
                    await self._call_ended.wait()
        self._in_flight += 1
        try:
            yield
        finally:
            self._in_flight -= 1
            self._call_ended.set()

    def _has_room(self) -> bool:
        return self.is_proven or self._in_flight + len(self._useless) < _FIRST_CALLS

    def learn(self, outcome: Outcome) -> None:
        """Take in what a reply has, be it a new one or a stored one."""
        if outcome.failure:
            return
        output = outcome.output or {}
        self._has_answered = True
        self._unmet = [(name, need) for name, need in self._unmet if not need.is_met(output)]
        for need in (each for each in self._contested if each.concerns(output)):
            (self._supplied if need.is_met(output) else self._omitted).add(need)

    def see(self, outcome: Outcome) -> InputError | None:
        """Take in a new reply. Returns the mistake, once the first ones have shown it."""
        self.learn(outcome)
        if self.is_proven or not self._tells_of_mistake(outcome):
            return None
        self._useless.append(outcome)
        # A short run's failures are in its rows, where a wrong mapping's cure would not be.
        enough = _FIRST_CALLS if outcome.failure else min(_FIRST_CALLS, self._plan.spec.size)
        return self.mistake(self._useless) if len(self._useless) >= enough else None

    def _tells_of_mistake(self, outcome: Outcome) -> bool:
        """A crash or a timeout tells nothing of the set-up."""
        kind = outcome.failure and outcome.failure.kind
        is_long = self._plan.spec.size > _SHORT_RUN
        return kind in (None, "missing_output") or (kind == "unreadable" and is_long)

    def failure_for(self, bound: Bound[Step], output: Fields) -> Failure | None:
        """Why an evaluator cannot score this reply, if it cannot."""
        for need in bound.binding.needs:
            is_due = need in self._supplied if need.when == "if_ever" else need.when != "once"
            if is_due and need.concerns(output) and not need.is_met(output):
                wanted = need.sources[0].outputs[0]
                message = f'the target returned no "{wanted}", only {excerpt(output)}'
                return Failure("missing_output", message)
        for key, source in bound.binding.sources.items():
            if any(source.outputs) and (kind := object_in(source.in_output(output))):
                return Failure("missing_output", f"the target's {key} is an object of type {kind}")
        return None

    def mistake(self, replies: list[Outcome]) -> InputError:
        """What is wrong, given replies of which none was of use."""
        outputs = [each.output for each in replies if each.output and not each.failure]
        if not outputs:
            failure = replies[0].failure
            assert failure is not None
            sample = f"\nA reply: {excerpt(failure.raw, 600)}" if failure.raw else ""
            cure = "\nCorrect the target's output." * (failure.kind == "missing_output")
            return InputError(
                f"The run was stopped, since the target's first {len(replies)} replies were of no "
                f"use: {failure.message}{sample}{cure}"
            )
        name, need = self._unmet[0]
        wanted = need.sources[0].outputs[0]
        keys = list(dict.fromkeys(key for output in outputs for key in output))
        ids = [key for key in keys if wanted == "context" and lists_ids(key, outputs[0].get(key))]
        cure = f"returning the passages' text: {ids[0]} has only their ids." if ids else ""
        return InputError(
            f'The target returns no "{wanted}", which {name} needs.\n'
            f"A reply: {excerpt(outputs[0], 600)}\n"
            f"It returns: {', '.join(keys)}. "
            f"The columns are: {', '.join(self._plan.dataset.columns)}. "
            f"Try {cure or self._cure(need.key, wanted, keys)}"
        )

    def _cure(self, key: str, wanted: str, outputs: list[str]) -> str:
        columns, suggest = self._plan.dataset.columns, self._plan.job.suggest_mapping
        others = [name for name in columns if name not in (wanted, TRUE_PASSAGE)]
        unused = (name for name in outputs if name != "response" and not name.endswith("_seconds"))
        guess = nearest(wanted, [*outputs, *others]) or next(unused, "NAME")
        cure = suggest(key, guess)
        if guess in outputs or guess not in columns:
            cure = cure.replace("${data.", "${target.")
        if column := find_name(wanted, columns):
            cure += f". To score the data's own, map {key} to ${{data.{column}}}"
        return cure
