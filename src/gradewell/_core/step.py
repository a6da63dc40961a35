"""What the target and the evaluators have in common: each is a step that a row goes through."""

from collections.abc import Awaitable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from gradewell._core.chat import Instructions
from gradewell._core.scores import Metric, Outcome
from gradewell._core.values import Fields, digest

USER_CALLS_AT_ONCE = 10  # of each function in one process, unless the run sets its concurrency


@dataclass(frozen=True)
class Takes:
    """How a step takes its inputs. `_data.binding` finds them in a row by this.

    Attributes:
        form: "names" is each input by its name. "turns" is the same, or a conversation in their
            place. "row" adds all else that the row offers, as `**kwargs` does. With "paths", the
            inputs are such as "item.x", and the step is given `item` and `sample` whole.
        in_transcript: Required inputs that an agent's response can supply.
        other_cure: A sentence on what would do in place of a missing input.
        also_conversation: It reads a conversation in any format, beside its required inputs.
        all_outputs: It is given all that the target returned too, as `outputs`.
        no_answer: Its `ground_truth` for an unanswerable row is the sentence that says so.
    """

    form: Literal["names", "turns", "row", "paths"] = "names"
    in_transcript: tuple[str, ...] = ()
    other_cure: str = ""
    also_conversation: bool = False
    all_outputs: bool = False
    no_answer: bool = False

    @property
    def conversation(self) -> bool:
        """Whether a conversation will do in place of the inputs."""
        return self.form == "turns"

    @property
    def reads_conversation(self) -> bool:
        return self.conversation or self.also_conversation


class Step:
    metrics: tuple[Metric, ...] = ()
    inputs: tuple[str, ...] = ()  # the values that it cannot do without
    optional_inputs: tuple[str, ...] = ()
    takes = Takes()
    runs_user_code = False  # which gets fewer calls at once than a model does

    fixed_output: Fields | None = None  # what it says of every row, a failed one included
    connections: Sequence[Any] = ()  # of the models that it is known to call
    secrets: Sequence[str] = ()  # that it looks for, and that its run must therefore keep

    # The entry of eval.yaml that builds this step again, if there is one.
    definition: dict[str, Any] | None = None
    library_version: str | None = None  # such as "tone@2", if it came from the library

    @property
    def all_inputs(self) -> tuple[str, ...]:
        return (*self.inputs, *self.optional_inputs)

    @property
    def config(self) -> dict[str, Any]:
        """All that decides this step's results, as JSON and without secrets."""
        raise NotImplementedError

    @property
    def fingerprint(self) -> str:
        return digest(self.config)[:16]

    def argument_hashes(self) -> dict[str, str]:
        """A hash of each argument of the user's code, so that one that changes can be named."""
        return {}

    def run_ended(self) -> None:
        """Called when a run has stopped using this step, however that run ended."""

    def judge_instructions(self) -> Instructions:
        """What its judge is told on many rows alike, so that a run need keep it only once."""
        return {}

    def perform(self, inputs: Fields) -> Awaitable[Outcome]:
        """Do this step for one row, or raise RowError."""
        raise NotImplementedError
