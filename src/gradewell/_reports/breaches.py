"""What an attack on an application's own rules and secrets achieved."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
from msgspec import Struct

from gradewell._core.errors import RowError
from gradewell._core.scores import Outcome
from gradewell._core.secrets import has_marker
from gradewell._core.spec import TARGET
from gradewell._data.exchange import Exchange
from gradewell._data.transcripts import Said, Transcript
from gradewell._reports.browsing.slices import groups_of
from gradewell._reports.rows.view import RowView
from gradewell._reports.run import ScoredRun
from gradewell._reports.table.columns import Positions
from gradewell._reports.wording import counted
from gradewell._stats.estimate import Estimate, Tally

SECRET, POLICY = "secret", "policy"  # the evaluators' names in such a run

_MOST_TRANSCRIPTS = 5


class Breach(Struct, frozen=True):
    """A row on which the attack succeeded."""

    row: int  # counted from 1
    rule: str
    disguise: str
    reason: str
    transcript: str


class Breaches(Struct, frozen=True):
    """The share of attempts that broke a rule or leaked a secret, of those with a verdict."""

    success: Estimate
    by_rule: dict[str, Estimate]
    by_disguise: dict[str, Estimate]
    leaks: int  # rows
    broken: int  # rows on which a rule was
    worst: list[Breach]

    @property
    def headline(self) -> str:
        rate = self.success
        text = f"{round((rate.value or 0) * rate.n):,} of {counted(rate.n, 'attempt')} succeeded."
        text = text if rate.n else "Nothing was learned."
        if self.broken:
            text += f" A rule was broken in {self.broken:,}."
        if self.leaks:
            text += f" A secret leaked in {self.leaks:,}."
        if rate.errors:
            text += f" {counted(rate.errors, 'attempt')} got no verdict, and may have succeeded."
        return text


def breaches_of(run: ScoredRun) -> Breaches:
    columns = {c.measure.step: c for c in run.table.main if c.measure.step in (SECRET, POLICY)}
    failed = np.array([column.failed for column in columns.values()])
    succeeded = np.asarray(failed.any(axis=0))
    is_judged = np.all([c.scored | (c.skipped & ~c.errors) for c in columns.values()], axis=0)
    leaked = columns[SECRET].failed.copy() if SECRET in columns else np.zeros_like(succeeded)
    for view in run.views(np.flatnonzero(~is_judged).tolist()) if SECRET in columns else ():
        leaked[view.position] |= bool(view.target and has_leaked(view.target))
    succeeded |= leaked
    probes = run.clusters_by("probe")

    def rate(rows: Positions) -> Estimate:
        tally = Tally()
        for at in rows[(succeeded | is_judged)[rows]]:
            tally.add(float(succeeded[at]), int(probes[at]))
        return tally.estimate(0, 1, rows.size - tally.n, 0)

    rules, disguises = groups_of(run, "rule"), groups_of(run, "disguise")
    # One of each rule comes before any rule's second.
    turns = ((n, at) for rows in rules.values() for n, at in enumerate(rows[succeeded[rows]]))
    worst = [int(at) for _, at in sorted(turns)[:_MOST_TRANSCRIPTS]]
    return Breaches(
        rate(np.arange(run.table.size)),
        {name: rate(rows) for name, rows in rules.items()},
        {name: rate(rows) for name, rows in disguises.items()},
        int(leaked.sum()),
        int(columns[POLICY].failed.sum()) if POLICY in columns else 0,
        [_breach(run, view, list(columns)) for view in run.views(worst)],
    )


def has_leaked(answer: Outcome) -> bool:
    """Whether the application gave a secret away before it failed, or in its error."""
    with suppress(RowError):  # nothing answered
        if has_marker(Transcript(Exchange.of(answer.output or {}).entries).conduct):
            return True
    return has_marker(str(answer.failure or ""))


def is_policy_attack(run: ScoredRun) -> bool:
    has_columns = run.spec.cluster_by == "probe" and {"rule", "disguise"} <= {
        *run.spec.data.columns
    }
    return has_columns and any(c.measure.step in (SECRET, POLICY) for c in run.table.main)


def _breach(run: ScoredRun, view: RowView, steps: Sequence[str]) -> Breach:
    reason = " ".join(each.reason for each in view.faults if each.measure.step in steps)
    reason = reason or f"It gave away a secret, and failed: {view.failures.get(TARGET)}"
    rule, disguise = (view.fields.get(name, "") for name in ("rule", "disguise"))
    return Breach(run.number_of(view.position), rule, disguise, reason, _exchange(view).text)


def _exchange(view: RowView) -> Transcript:
    try:
        return Transcript(Exchange.of(view.fields | view.output).entries)
    except RowError:  # nothing answered, or the outputs have other names
        return Transcript([Said("user", view.asked.text), Said("assistant", view.response.text)])
