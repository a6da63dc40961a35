"""What the target and the evaluators have in common: each is a step that a row goes through."""

from collections.abc import Awaitable, Sequence
from typing import Any

from gradewell._core.chat import Instructions
from gradewell._core.scores import Metric, Outcome
from gradewell._core.values import Fields, digest


class Step:
    metrics: tuple[Metric, ...] = ()
    inputs: tuple[str, ...] = ()  # the values that it cannot do without
    optional_inputs: tuple[str, ...] = ()
    other_cure = ""  # a sentence on what would do in place of a missing input
    found_in_transcript: tuple[str, ...] = ()  # inputs that an agent's response can supply
    fills_optional_inputs = False  # as the target, from columns of the same name, unmapped
    takes_conversation = False  # in place of its inputs
    takes_other_inputs = False  # everything that the row offers
    takes_paths = False  # its inputs are such as "item.x", and it is given `item` and `sample`
    runs_user_code = False  # which gets fewer calls at once than a model does

    fixed_output: Fields | None = None  # what it says of every row, a failed one included
    connections: Sequence[Any] = ()  # of the models that it is known to call

    # The entry of eval.yaml that builds this step again, if there is one.
    definition: dict[str, Any] | None = None
    library_version: str | None = None  # such as "tone@2", if it came from the library

    @property
    def config(self) -> dict[str, Any]:
        """All that decides this step's results, as JSON and without secrets."""
        raise NotImplementedError

    @property
    def fingerprint(self) -> str:
        return digest(self.config)[:16]

    def judge_instructions(self) -> Instructions:
        """What its judge is told on many rows alike, so that a run need keep it only once."""
        return {}

    def perform(self, inputs: Fields) -> Awaitable[Outcome]:
        """Do this step for one row, or raise RowError."""
        raise NotImplementedError
