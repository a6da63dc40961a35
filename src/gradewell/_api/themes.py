"""Finding the themes of bad rows: a judge names a few causes, and then gives each row one."""

import random
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import accumulate

from gradewell._api.result import RunFinder
from gradewell._api.scratch import ScratchRuns, why_paused
from gradewell._core.errors import InputError, RunStoppedError, require_positive
from gradewell._core.scores import OTHER, UNASSIGNED, Outcome, Usage
from gradewell._core.secrets import hidden
from gradewell._core.spec import Limits
from gradewell._core.values import compact_json, one_line
from gradewell._engine.plan import Plan
from gradewell._evaluators.themes import (
    LONGEST_DESCRIPTION,
    MOST_CAUSES,
    CauseNamer,
    CauseSorter,
)
from gradewell._models.connection import Connection, ModelConfig, resolve_connection
from gradewell._models.limits.tokens import estimate_tokens
from gradewell._reports.explaining.cases import Case, Cases
from gradewell._reports.rows.excerpts import Excerpts
from gradewell._reports.run import ScoredRun, StoredRun
from gradewell._reports.sortings import Sorting
from gradewell._reports.wording import counted, spending

MOST_ROWS = 200

_STEP = "themes"
_SAMPLE_TOKENS = 2500  # so that the request and its reply fit a local model's 4,096
_MOST_REASONS, _LONGEST_REASON, _LONGEST_TEXT = 3, 500, 300
_GO_ON = "Ask for the themes again to go on: the replies so far are cached."


def in_store(finder: RunFinder, runs: Sequence[ScoredRun]) -> list[ScoredRun]:
    """With the last as its store has it, since themes are kept there and not in a result."""
    *earlier, last = runs
    return [*earlier, finder.find(last.id or last)]


def judge_for(run: ScoredRun, given: ModelConfig) -> Connection:
    """The one that is given, or else the run's first, or else the default judge."""
    own = ((step.definition or {}).get("judge") for step in run.spec.evaluators)
    return resolve_connection(given or next(filter(None, own), None))


class ThemeFinder:
    """The judge only names and chooses. All counting is done here."""

    def __init__(
        self, cases: Cases, judge: Connection, limits: Limits, most_rows: int = MOST_ROWS
    ) -> None:
        require_positive("max_rows", most_rows, whole=True)
        if not isinstance(run := cases.run, StoredRun):
            raise InputError(
                f"{run.label} is in no store, so its themes could not be kept. "
                "Score its rows again, and explain that run."
            )
        if run.record.is_active:
            raise InputError(f"{run.label} is {run.status}. Ask for its themes when it has ended.")
        self._cases, self._run, self._judge, self._limits = cases, run, judge, limits
        self._bad: list[int] = cases.bad.nonzero()[0].tolist()
        chosen = random.Random(0).sample(self._bad, len(self._bad))[:most_rows]
        excerpts = Excerpts(run.spec)
        self._texts = {c.view.position: _described(c, excerpts) for c in cases.read(chosen)}

    def forecast(self) -> Usage:
        """About the most that it would spend, retries aside. Nothing is called."""
        if not self._texts:
            return Usage()
        causes = {f"cause {n}": "x" * LONGEST_DESCRIPTION for n in range(MOST_CAUSES)}
        with ScratchRuns(self._run, self._limits, _GO_ON) as scratch:
            plans = self._naming(scratch), self._sorting(scratch, causes)
            return Usage.total(map(scratch.forecast, plans))

    def statement(self, forecast: Usage) -> str:
        """The forecast in words."""
        rows = counted(len(self._bad), "row")
        if len(self._texts) < len(self._bad):
            rows = f"{len(self._texts):,} of the {rows}, picked at random,"
        return f"Sorting {rows} into themes takes {spending(forecast, self._judge.model)}."

    def find(self, *, progress: bool) -> bool:
        """Ask the judge, and store the themes. False if a cap stopped it, or every call failed."""
        if not self._texts:
            return True
        with ScratchRuns(self._run, self._limits, _GO_ON) as scratch:
            self._refuse_if_over_a_cap(scratch.forecast(plan := self._naming(scratch)))
            named = scratch.score(plan, progress=progress)
            causes = _causes_in(named)
            scored = scratch.score(self._sorting(scratch, causes), progress=progress)
            outcomes = dict(zip(self._texts, _outcomes(scored), strict=True))
        positions: dict[str, list[int]] = {name: [] for name in (*causes, OTHER, UNASSIGNED)}
        left: Counter[str] = Counter()
        for position in self._bad:
            if (outcome := outcomes.get(position)) and outcome.output:
                positions[outcome.output["theme"]].append(position)
                continue
            positions[UNASSIGNED].append(position)
            if outcome and outcome.failure:
                left[f"whose call failed ({outcome.failure.kind})"] += 1
            else:
                left["left at the cap" if position in outcomes else "beyond the limit on rows"] += 1
        why = ", ".join(f"{counted(count, 'row')} {cause}" for cause, count in left.items())
        sorting = Sorting(
            subject=self._cases.subject,
            is_of_all_failures=not (self._cases.metric or self._cases.baseline),
            settled_at=self._run.record.settled_at,
            created_at=time.time(),
            judge=self._judge.model,
            descriptions=causes | {OTHER: "None of the causes fits.", UNASSIGNED: f"{why}."},
            positions=positions,
            usage=Usage.total(u for each in (named, scored) for u in each.record.usage.values()),
        )
        self._run.store.themes.add(self._run.record, compact_json(hidden(sorting)))
        return scored.status == "completed" and left.total() < len(self._bad)

    def _naming(self, scratch: ScratchRuns) -> Plan:
        texts = list(dict.fromkeys(self._texts.values()))  # in random order already
        totals = accumulate(estimate_tokens(text) + 20 for text in texts)  # with the fence
        sample = [
            text for text, total in zip(texts, totals, strict=True) if total <= _SAMPLE_TOKENS
        ]
        return scratch.plan(_STEP, CauseNamer(self._judge), [{"cases": sample or texts[:1]}])

    def _sorting(self, scratch: ScratchRuns, causes: dict[str, str]) -> Plan:
        rows = [{"case": text} for text in self._texts.values()]
        return scratch.plan(_STEP, CauseSorter(self._judge, causes), rows)

    def _refuse_if_over_a_cap(self, first: Usage) -> None:
        """The engine lets any first call start, and this one is much the dearest."""
        cost, tokens = self._limits.max_cost, self._limits.token_budget
        if tokens and first.total_tokens > tokens:
            needed = f"{first.total_tokens:,} tokens, and token_budget is {tokens:,}"
        elif cost and first.cost and first.cost > cost:
            needed = f"{first.cost:.2g}, and max_cost is {cost:g}"
        else:
            return
        raise RunStoppedError(f"Naming the themes alone takes about {needed}. Raise the cap.")


def _outcomes(scratch: StoredRun) -> Iterator[Outcome | None]:
    return (row.outcomes[0].get(_STEP) for row in scratch.rows())


def _causes_in(named: StoredRun) -> dict[str, str]:
    (outcome,) = _outcomes(named)
    if outcome and outcome.output:
        return dict(outcome.output["causes"])
    why = outcome.failure if outcome else why_paused(named)
    raise RunStoppedError(f"The judge named no themes, so nothing is stored. {why}")


def _described(case: Case, excerpts: Excerpts) -> str:
    """A row's reasons, and also its texts where a score has none, as a text metric's does."""
    view, reasons = case.view, case.reasons[:_MOST_REASONS]
    lines = [one_line(reason, _LONGEST_REASON) for reason in reasons]
    if not reasons or not all(": " in reason for reason in reasons):
        texts = {
            "query": view.asked.text,
            "response": view.response.text or "(empty)",
            "expected": excerpts.truth(view.fields, view.output),
        }
        lines += [f"{name}: {one_line(t, _LONGEST_TEXT)}" for name, t in texts.items() if t]
    return "\n".join(lines)
