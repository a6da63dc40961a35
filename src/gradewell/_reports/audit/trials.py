"""Which rows each probe is tried on, and whether the judge then did as it should."""

import random
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from gradewell._core.scores import Metric, Score, meets
from gradewell._core.values import Fields
from gradewell._reports.audit.probes import REPEAT, Case, Probe, Suite, Texts

_LEAST_MOVE = 0.1  # of the scale, so that a weighted score's decimals do not count as a change


@dataclass(frozen=True)
class Trial:
    """One version of a row, and the judge's score once it has been asked."""

    position: int
    cluster: Hashable  # trials with the same one are not independent
    inputs: Fields
    texts: Texts
    probe: Probe | None = None
    base: "Trial | None" = None  # the version that the probe changed
    score: Score | None = None

    @property
    def value(self) -> float | None:
        return self.score.value if self.score else None

    @property
    def crossed(self) -> bool:
        """Whether the change took the row across the pass line."""
        before, after = self.base and self.base.score, self.score
        return bool(before and after and after.value is not None and before.passed != after.passed)


@dataclass(frozen=True)
class Experiment:
    """A suite of probes on a sample of rows."""

    metric: Metric
    suite: Suite
    rows: Sequence[Trial]
    seed: int

    def every_change(self) -> list[Trial]:
        """As many trials as there could be, whatever the judge says."""
        return self._changed(self.rows, [*self.suite.faults, *self.suite.biases])

    def faults(self, originals: Sequence[Trial]) -> list[Trial]:
        """A score can be seen to fall only from a row that the judge passed."""
        passed = [each for each in originals if self._passed(each) and self._can_move(each, -1)]
        return self._changed(passed, self.suite.faults)

    def biases(self, originals: Sequence[Trial], faults: Sequence[Trial]) -> list[Trial]:
        """On one version of each row whose score can rise: one that failed, if there is any."""
        bases = []
        for row in originals:
            planted = [each for each in faults if each.position == row.position]
            random.Random(f"{self.seed} {row.position}").shuffle(planted)
            versions = [each for each in (row, *planted) if self._can_move(each, 1)]
            bases += sorted(versions, key=self._passed)[:1]
        return self._changed(bases, self.suite.biases)

    def repeats(self, originals: Sequence[Trial]) -> list[Trial]:
        return self._changed([each for each in originals if each.value is not None], [REPEAT])

    def gain(self, trial: Trial) -> float | None:
        """How much better the score got; 0 if too little to count, and None after an error."""
        if trial.value is None or trial.base is None or trial.base.value is None:
            return None
        gain = self._sign * (trial.value - trial.base.value)
        low, high = self.metric.low, self.metric.high
        least = 0 if low is None or high is None else _LEAST_MOVE * (high - low)
        return gain if trial.crossed or meets(abs(gain), least) else 0

    def went_right(self, trial: Trial) -> bool:
        gain = self.gain(trial)
        if gain is None or trial.probe is None:
            return False
        return {"fault": gain < 0, "bias": gain <= 0, "repeat": gain == 0}[trial.probe.kind]

    @cached_property
    def _sign(self) -> int:
        return -1 if self.metric.lower_is_better else 1

    def _passed(self, trial: Trial) -> bool:
        """With no pass line, the better half of the scale passes."""
        low, high = self.metric.low, self.metric.high
        if trial.score is None or trial.value is None:
            return False
        if trial.score.passed is not None:
            return trial.score.passed
        return low is None or high is None or self._sign * (trial.value - (low + high) / 2) >= 0

    def _can_move(self, trial: Trial, way: int) -> bool:
        """Whether the scale has room for a move that counts: 1 is to the better, -1 the worse."""
        end = self.metric.high if way == self._sign else self.metric.low
        if trial.value is None or end is None:
            return trial.value is not None
        return bool(self.gain(replace(trial, base=trial, score=self.metric.score(end))))

    def _changed(self, bases: Sequence[Trial], probes: Sequence[Probe]) -> list[Trial]:
        trials, others = [], [row.texts for row in self.rows]
        for base in bases:
            for probe in probes:
                # A seed of its own, so that every judge is shown the same change.
                chance = random.Random(f"{self.seed} {base.position} {probe.name}")
                case = Case(base.texts, self.suite.graded, self.suite.source, others, chance)
                if (new := probe.change(case)) is not None:
                    inputs, texts = base.inputs | new, base.texts | new
                    trials.append(Trial(base.position, base.cluster, inputs, texts, probe, base))
        return trials
