"""The public `Metric`: all that a user's evaluator says, and nothing of how scores are made."""

from msgspec import Struct, structs

from gradewell._core import scores


class Metric(Struct, frozen=True):
    """A number that your evaluator returns: its range, which way is better, and its pass line."""

    name: str
    low: float | None = None
    high: float | None = None
    threshold: int | float | None = None
    higher_is_better: bool | None = True  # None: a change is neither better nor worse
    defect_at: int | float | None = None  # a value this high or higher counts as a defect

    def __post_init__(self) -> None:
        working_metric(self)  # so that a mistake is raised at the line that made it


def working_metric(declared: Metric | scores.Metric) -> scores.Metric:
    """The engine's form. Code that wraps a built-in evaluator may hand that one's on."""
    return scores.Metric(**structs.asdict(declared))
