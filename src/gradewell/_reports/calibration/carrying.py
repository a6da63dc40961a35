"""The labels that hold for a run: its own, and those that the same rows got in other runs."""

from collections.abc import Collection, Iterator
from functools import cached_property

from msgspec import structs

from gradewell._reports.measures import Measure
from gradewell._reports.run import ScoredRun, StoredRun
from gradewell._reports.wording import counted
from gradewell._store.contents import Contents, RowFinder, subject_of
from gradewell._store.labels import Label, Origin

_MOST_MISSED = 0.05  # of the scored rows: so few, such as a judge's errors, shift a mean little


def contents_of(run: ScoredRun, measure: Measure) -> Contents:
    def make() -> bytes:
        return Contents.of(run.spec, measure.key, run.rows()).packed()

    return Contents.unpacked(run.kept(f"contents/{measure.key}", make))


class RunLabels:
    """The labels of one metric, at this run's positions.

    Attributes:
        own: Those that were given in this run.
        carried: Those that were given elsewhere. One is random only if every scored row here had
            the same chance in the draw that it is from.
        places: Where all of these are stored.
        missed: The most scored rows that any such draw did not give that chance.
    """

    def __init__(self, run: StoredRun, measure: Measure) -> None:
        self._run, self._measure = run, measure
        here, store = Origin(run.record.key, measure.key), run.store
        self.own = store.labels.of(run.record, measure.key)
        self.carried: list[Label] = []
        self.missed = self._unfit = 0
        self.places: dict[Origin, Collection[int]] = {here: {x.position for x in self.own}}
        subject = subject_of(run.spec, measure.key)
        for origin, theirs, labels in store.labels.elsewhere(here, subject):
            fitting = [
                label
                for label in labels
                if label.is_verdict
                or (theirs.subject.scale == subject.scale and measure.holds(label.value))
            ]
            self._carry(origin, theirs, fitting)
        if every := self.own or self.carried:  # a metric's labels are all of one kind
            kind = max(every, key=lambda label: label.created_at).is_verdict
            self._unfit = sum(label.is_verdict != kind for label in self.carried)
            self.carried = [label for label in self.carried if label.is_verdict == kind]

    def _carry(self, origin: Origin, theirs: Contents, labels: list[Label]) -> None:
        positions = {label.position for label in labels if label.position < len(theirs.rows)}
        if not positions or not (pairs := self._finder.pair(theirs.rows, positions)):
            return
        # With the copies that got no row, whose labels would take the place of forgotten ones.
        self.places[origin] = [at for at in positions if self._finder.has(theirs.rows[at])]
        labels = [label for label in labels if label.position in pairs]
        is_drawn = any(label.is_random for label in labels)
        missed = self._finder.missed_by_a_draw(theirs.rows) if is_drawn else 0
        self.missed = max(self.missed, missed)
        self.carried += [
            structs.replace(x, position=pairs[x.position], is_random=x.is_random and not missed)
            for x in labels
        ]

    @cached_property
    def _finder(self) -> RowFinder:
        return RowFinder(contents_of(self._run, self._measure).rows)

    def latest(self) -> list[Label]:
        """Each person's newest label of each row, the oldest first. A drawn row stays drawn."""
        every = sorted([*self.carried, *self.own], key=lambda label: label.created_at)
        latest: dict[tuple[int, str], Label] = {}
        for label in every:
            before = latest.pop(key := (label.position, label.labeller), label)
            latest[key] = structs.replace(label, is_random=label.is_random or before.is_random)
        return list(latest.values())

    @property
    def is_partial(self) -> bool:
        """Whether all labels are carried over, and from a draw that many rows were not in."""
        if self.own or not self.missed or any(label.is_random for label in self.carried):
            return False
        return self.missed > _MOST_MISSED * int(self._run.table.column(self._measure).scored.sum())

    def warnings(self, *, is_random: bool) -> Iterator[str]:
        if self._unfit:
            yield (
                f"Left out: {counted(self._unfit, 'label')} from other runs, since scores and "
                "verdicts cannot be mixed."
            )
        if self.missed and not is_random:
            yield (
                "The labels from other runs are no random sample of this one: "
                f"{counted(self.missed, 'scored row')} had no equal chance in their draw. "
                f"Draw one with: gradewell calibrate {self._run.id} --draw 50"
            )
