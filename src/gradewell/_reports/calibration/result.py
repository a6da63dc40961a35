"""What checking a judge against people's labels gives."""

from collections.abc import Iterator

from msgspec import Struct

from gradewell._reports.calibration.votes import NO_NAME
from gradewell._reports.wording import counted, interval, number, percent
from gradewell._stats.agreement import BestThreshold, Bounds, Confusion
from gradewell._stats.estimate import Estimate

RANDOM_ROWS_ONLY = "The correction holds only if the labelled rows were drawn at random."
NOT_CORRECTED = "These labels give no corrected figure for the whole run."

_FEWEST_SHARED = 10  # rows, for people's agreement to be put in words

# By key: each figure's name, and what it means.
FIGURES = {
    "spearman": ("Spearman", "1 if the judge ranks rows as people do; 0 is chance"),
    "auroc": ("AUROC", "1 if it scores every good row above every bad one; 0.5 is chance"),
    "kappa": ("kappa", "1 if it passes the same rows; 0 is chance"),
    "weighted_kappa": ("weighted kappa", "1 if it gives the same scores; 0 is chance"),
    "balanced_accuracy": (
        "balanced accuracy",
        "how often it is right, good and bad rows alike; 50% is chance",
    ),
}


def _in_words(figure: float) -> str:
    """The usual reading of a figure like kappa, which discounts the agreement that chance gives."""
    bands = ((0.8, "very well"), (0.6, "well"), (0.4, "moderately"), (0.2, "only a little"))
    return next((words for least, words in bands if figure > least), "hardly at all")


def _doubt(bounds: Bounds | None) -> str:
    """The words for both ends of an interval, as a sentence to append."""
    if bounds is None:
        return " These labels cannot tell how sure that is."
    low, high = _in_words(bounds.low), _in_words(bounds.high)
    return "" if low == high else f' These labels allow anything from "{low}" to "{high}".'


class Agreement(Struct, frozen=True):
    """A statistic that the labels leave undefined is None, and `undefined` says why."""

    spearman: float | None
    auroc: float | None
    kappa: float | None  # of pass and fail
    weighted_kappa: float | None  # of the scores, with quadratic weights
    balanced_accuracy: float | None
    intervals: dict[str, Bounds]  # of the figures above, by name
    confusion: Confusion | None
    best_threshold: BestThreshold | None
    undefined: dict[str, str]

    def shown(self, key: str) -> str:
        """A figure with its interval."""
        if (value := getattr(self, key)) is None:
            return "undefined"
        form = percent if key == "balanced_accuracy" else "{:z.2f}".format
        bounds = self.intervals.get(key)
        return form(value) + (f" ({form(bounds.low)} to {form(bounds.high)})" if bounds else "")

    @property
    def _weakest(self) -> str | None:
        """The lower of the kappas: a judge may pass the right rows, yet give other scores."""
        kappas = [key for key in ("kappa", "weighted_kappa") if getattr(self, key) is not None]
        other = None if self.spearman is None else "spearman"
        return min(kappas, key=lambda key: getattr(self, key), default=other)

    @property
    def in_words(self) -> str | None:
        return self._weakest and _in_words(getattr(self, self._weakest))

    @property
    def explanation(self) -> str:
        """What `in_words` rests on."""
        if not (key := self._weakest):
            return ""
        text = f"That goes by {FIGURES[key][0]}, which is {getattr(self, key):z.2f}."
        text += _doubt(self.intervals.get(key))
        subjects = ((self.kappa, "pass and fail"), (self.weighted_kappa, "the scores"))
        for figure, subject in subjects:
            if figure is not None and _in_words(figure) != self.in_words:
                text += f" On {subject} alone, it agrees {_in_words(figure)}."
        return text


class Corrected(Struct, frozen=True):
    """Three estimates of a mean or a pass rate."""

    name: str
    is_rate: bool
    judge: Estimate | None  # None for a pass rate where the metric has no threshold
    labels_only: Estimate
    corrected: Estimate
    weight: float  # PPI++'s lambda

    def level(self, estimate: Estimate) -> str:
        return percent(estimate.value) if self.is_rate else number(estimate.value)

    @property
    def explanation(self) -> str:
        low, high = self.corrected.low, self.corrected.high
        text = f"People would put the {self.name} at about {self.level(self.corrected)}"
        if low is None or high is None:
            return f"{text}, but these labels are too few or too alike to say how sure that is."
        text += f" (likely {interval(self.corrected, is_rate=self.is_rate)})."
        if self.judge is None or self.judge.value is None:
            return text
        if low <= self.judge.value <= high:
            return f"{text} The judge's {self.level(self.judge)} is within that."
        way = "high" if self.judge.value > high else "low"
        return f"{text} The judge's {self.level(self.judge)} is too {way}."


class Disagreement(Struct, frozen=True):
    row: int  # counted from 1
    score: float
    label: float | str  # people's mean score, or most people's verdict: "pass", "fail" or "tie"
    reason: str | None  # the judge's
    note: str | None  # the labellers'
    query: str
    response: str
    query_label: str = "query"  # a column's name, if the row has no query
    labels: dict[str, float | str] = {}  # each person's, by name

    @property
    def people(self) -> str:
        """The label, or each person's if there are several."""
        shown = {name: x if isinstance(x, str) else f"{x:g}" for name, x in self.labels.items()}
        if len(shown) == 1:
            return next(iter(shown.values()))
        return ", ".join(f"{label} ({name or NO_NAME})" for name, label in shown.items())


class AmongPeople(Struct, frozen=True):
    """How far people agree with each other, on the rows that two or more of them labelled."""

    labels: int  # of all the labelled rows, shared or not
    shared_rows: int
    unanimous_rows: int
    alpha: float | None  # Krippendorff's; None if all those labels are the same
    interval: Bounds | None
    disagreements: list[Disagreement]  # the widest first

    @property
    def headline(self) -> str:
        if self.alpha is None or self.shared_rows < _FEWEST_SHARED:
            lack = "share too few rows" if self.shared_rows < _FEWEST_SHARED else "gave one label"
            return f"People {lack}, so nothing tells how well they agree with each other"
        return f"People agree with each other {_in_words(self.alpha)}"

    @property
    def explanation(self) -> str:
        rows = counted(self.shared_rows, "row")
        text = f"They gave the same label on {self.unanimous_rows:,} of the {rows} that they share."
        if self.alpha is None:
            return text
        ends = self.interval and f" ({self.interval.low:z.2f} to {self.interval.high:z.2f})"
        text += f" Krippendorff's alpha is {self.alpha:z.2f}{ends or ''}, where 0 is chance."
        return text + (_doubt(self.interval) if self.shared_rows >= _FEWEST_SHARED else "")


class Calibration(Struct, frozen=True):
    """How far a judge agrees with people, and the run's numbers corrected for its bias."""

    run_id: str | None
    metric: str
    threshold: float | None
    higher_is_better: bool
    labelled: int  # rows with both a label and a score
    scored: int
    drawn_at_random: bool  # whether the correction is known to rest on a random sample
    agreement: Agreement
    mean: Corrected | None  # None if the labels are verdicts
    pass_rate: Corrected | None  # None if they are scores, and the metric has no threshold
    disagreements: list[Disagreement]  # the worst first
    warnings: list[str]
    carried_over: int = 0  # of the labelled rows, those that got their labels in other runs
    labellers: dict[str, int] = {}  # how many labels each named person gave
    people: AmongPeople | None = None  # None unless some row has several people's labels

    @property
    def headline(self) -> str:
        if words := self.agreement.in_words:
            return f"The judge agrees with people {words}"
        return "These labels are too alike to measure agreement"

    @property
    def findings(self) -> list[str]:
        """In words: how well the judge agrees with people, and they with each other."""
        found = [f"{self.headline}. {self.agreement.explanation}".rstrip()]
        return found + (
            [f"{self.people.headline}. {self.people.explanation}"] if self.people else []
        )

    @property
    def corrections(self) -> list[Corrected]:
        return [each for each in (self.mean, self.pass_rate) if each]

    def statistics(self) -> Iterator[tuple[str, str, str]]:
        """Each one's name, its value with its interval, and what it means or why it has none."""
        found = self.agreement
        for key, (name, meaning) in FIGURES.items():
            yield name, found.shown(key), found.undefined.get(key, meaning)
        if best := found.best_threshold:
            line = f"{'>=' if self.higher_is_better else '<='} {best.threshold:g}"
            held_out = f"balanced accuracy {percent(best.balanced_accuracy)}"
            yield "best threshold", line, f"{held_out} on rows not used to choose it"
        else:
            yield "best threshold", "undefined", found.undefined["best_threshold"]

    @property
    def title(self) -> str:
        labels = counted(self.labelled, "label")
        if self.people:
            labels = f"{counted(self.people.labels, 'label')} of {counted(self.labelled, 'row')}"
        labels += f" ({self.carried_over:,} from other runs)" if self.carried_over else ""
        return f"{self.metric} against {labels}, of {self.scored:,} scored"

    def __str__(self) -> str:
        lines = [f"  {name} {value}: {meaning}" for name, value, meaning in self.statistics()]
        lines += [each.explanation for each in self.corrections]
        warnings = [f"Warning: {text}" for text in self.warnings]
        lines.append(RANDOM_ROWS_ONLY if self.corrections else NOT_CORRECTED)
        return "\n".join([self.title, *self.findings, *lines, *warnings])
