"""The evaluator: declared inputs and metrics, and one scoring method."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Collection, Iterable, Mapping, Sequence
from typing import Any, ClassVar, Never

from gradewell._core.errors import InputError, RowError, did_you_mean, warn
from gradewell._core.outputs.writing import outputs_of
from gradewell._core.scores import Failure, Metric, Outcome, Score
from gradewell._core.step import Step
from gradewell._core.values import Fields, to_json_value

EMPTY = "The response is empty."  # which is the application's bad answer, and no error of ours

_ALIASES = {"answer": "response", "question": "query", "messages": "conversation"}
_SHARED = ("context", "ground_truth")  # programs often give each evaluator the same usual inputs


class Evaluator(Step, ABC):
    """Scores one row. Call it with the row's values as keywords to get a dict of results."""

    keyword = ""  # its name on the command line and in eval.yaml
    title = ""  # its name in the portal, where the keyword in words will not do
    category = "quality"  # one of catalog.CATEGORIES
    is_usual = False  # chosen with its category
    may_lack_judge = False  # it takes a judge, but only some rows need one
    option_help: ClassVar[Mapping[str, str]] = {}  # a sentence on each option of its own
    text_options: tuple[str, ...] = ()  # that name no path, model or address; see options.py

    @abstractmethod
    async def score(self, inputs: Fields) -> Outcome:
        """Score one row, or raise RowError. This runs on the engine's loop, so it never blocks."""

    def check_rows(self, rows: Iterable[Fields]) -> None:
        """Raise InputError to refuse a run before it starts. `rows` are its inputs in the data."""

    def perform(self, inputs: Fields) -> Awaitable[Outcome]:
        return self.score(inputs)

    def failed(self, failure: Failure) -> Outcome:
        return failed(self.metrics, failure, self.fixed_output)

    @property
    def is_built_in(self) -> bool:
        """Whether any process can import this class, as it cannot a subclass in a script."""
        return type(self).__module__.startswith("gradewell.")

    def aggregate(self) -> Any:
        """The function that turns all rows' results into further metrics, if there is one."""
        return getattr(self, "__aggregate__", None)

    def to_aggregate(self, outcome: Outcome) -> Fields:
        """What that function is given for one row."""
        return outputs_of(self.metrics, outcome)

    def __call__(self, *positional: Never, **given: Any) -> dict[str, Any]:
        if positional:
            raise InputError(f"{type(self).__name__} takes its inputs by keyword. {self._usage}")
        outcome = self._score_now(self._inputs_of_call(given))
        failure = outcome.first_failure
        if failure and all(score.status == "error" for score in outcome.scores):
            raise RowError(failure.kind, failure.message, failure.raw)
        for score in outcome.scores:
            for part in score.turns or [score]:
                if part.status == "skipped":
                    what = "a turn" if score.turns else "this row"
                    warn(f"{score.metric} skipped {what}: {part.reason}.")
        return outputs_of(self.metrics, outcome)

    @property
    def _usage(self) -> str:
        call = ", ".join(f"{key}=..." for key in self.inputs)
        other = " or with conversation=..." if self.takes.conversation else ""
        return f"Call it with {call}{other}"

    def _score_now(self, inputs: Fields) -> Outcome:
        from gradewell._core.loops import run_blocking  # asyncio is slow to import

        return run_blocking(self.score(inputs))

    def _inputs_of_call(self, given: Mapping[str, Any]) -> Fields:
        offered = {_ALIASES[key]: value for key, value in given.items() if key in _ALIASES}
        offered |= given
        name = type(self).__name__
        if self.takes.form != "row":
            known = [*self.all_inputs, *_ALIASES, *_ALIASES.values(), *_SHARED]
            for key in (key for key in given if key not in known):
                warn(f'{name} has no input "{key}", so it is ignored.{did_you_mean(key, known)}')
        if self.takes.conversation and offered.get("conversation") is not None:
            if both := [key for key in self.inputs if offered.get(key) is not None]:
                raise InputError(f"{name} takes a conversation or {both[0]}, not both.")
            beside = ("conversation", *self.optional_inputs)
            return {key: to_json_value(offered[key]) for key in beside if key in offered}
        if missing := [key for key in self.inputs if key not in offered]:
            if "conversation" in offered and not self.takes.conversation:
                raise InputError(f"{name} cannot score a conversation. {self._usage}")
            raise InputError(f"{name} needs {', '.join(missing)}. {self._usage}")
        keys = offered if self.takes.form == "row" else (*self.inputs, *self.optional_inputs)
        return {key: to_json_value(offered[key]) for key in keys if key in offered}


class PureEvaluator(Evaluator):
    """Needs nothing but its inputs and a processor, so a run may score it in worker processes."""

    is_pure = True  # a grader is so only if its rule is

    def _define(self, **options: Any) -> None:
        """Its options are both its fingerprint and the entry that builds it again."""
        self._options = {"use": self.keyword, **options}
        self.definition = self._options if self.is_built_in else None

    @property
    def config(self) -> dict[str, Any]:
        return self._options

    @abstractmethod
    def compute(self, inputs: Fields) -> Outcome: ...

    async def score(self, inputs: Fields) -> Outcome:
        return self.compute(inputs)

    def _score_now(self, inputs: Fields) -> Outcome:
        return self.compute(inputs) if self.is_pure else super()._score_now(inputs)


def one_of(option: str, value: object, known: Collection[str]) -> str:
    """The value of an option that has a few choices, or an error that lists them."""
    if not isinstance(value, str) or value not in known:
        hint = did_you_mean(str(value), known)
        raise InputError(f"{option} must be one of {', '.join(known)}, not {value!r}.{hint}")
    return str(value)


def failed(metrics: Sequence[Metric], failure: Failure, output: Fields | None = None) -> Outcome:
    """The outcome of an evaluator that could score none of its metrics."""
    if not metrics:
        return Outcome(failure=failure)
    return Outcome([metric.fail(failure) for metric in metrics], output)


async def settle(
    metrics: Sequence[Metric], scoring: Awaitable[Outcome], fixed_output: Fields | None = None
) -> Outcome:
    """Await some scoring, and make a value of its failure."""
    try:
        return await scoring
    except Exception as error:
        return failed(metrics, Failure.of(error), fixed_output)


def over_turns(metric: Metric, turns: list[Score]) -> Score:
    """A conversation's score: the mean over its turns, explained by the worst one.

    The worst turn also gives a label its value. Where it decides, every turn must pass.
    """
    blocked_first = sorted(enumerate(turns, 1), key=lambda each: not each[1].was_blocked)
    for number, turn in blocked_first:
        if turn.failure:  # a mean of the other turns would hide what may be the worst
            kind, message, raw = turn.failure.kind, turn.failure.message, turn.failure.raw
            score = metric.fail(Failure(kind, f"turn {number}: {message}", raw))
            break
    else:
        scored = [(t.value, n, t) for n, t in enumerate(turns, 1) if t.value is not None]
        if scored:
            sign = -1 if metric.lower_is_better else 1
            extreme = sign * min(sign * value for value, _, _ in scored)
            # A weighted score passes by its plain one, so the lowest need not be one that failed.
            _, number, worst = min(
                scored, key=lambda e: (e[2].passed is not False, sign * e[0], not e[2].details)
            )
            reason = worst.reason
            if reason and len(turns) > 1:
                reason = f"Turn {number}: {reason}"
            mean = sum(value for value, _, _ in scored) / len(scored)
            value = extreme if metric.is_label else mean
            score = metric.score(value, reason, _with_total_tokens(worst, turns))
            if metric.over_turns == "worst":
                score.worst, score.passed = extreme, worst.passed
        else:
            score = metric.skip(turns[0].reason or "no turn could be scored")
    score.turns = turns
    return score


def _with_total_tokens(worst: Score, turns: list[Score]) -> dict[str, Any] | None:
    if worst.details is None:
        return None
    return worst.details | {
        key: sum(turn.details.get(key, 0) for turn in turns if turn.details)
        for key in worst.details
        if key.endswith("_tokens")
    }
