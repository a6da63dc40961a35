"""What the target and the evaluators have in common: each is a step that a row goes through."""

from typing import Any

from gradewell.core.values import digest


class Step:
    inputs: tuple[str, ...] = ()  # the values that it cannot do without
    optional_inputs: tuple[str, ...] = ()
    takes_conversation = False  # in place of its inputs
    takes_other_inputs = False  # everything that the row offers
    runs_user_code = False  # which gets fewer calls at once than a model does

    # The entry of eval.yaml that builds this step again, if there is one.
    definition: dict[str, Any] | None = None

    @property
    def config(self) -> dict[str, Any]:
        """All that decides this step's results, as JSON and without secrets."""
        raise NotImplementedError

    @property
    def fingerprint(self) -> str:
        return digest(self.config)[:16]
