"""What a flow as the target and a flow as an evaluator have in common."""

from typing import Any

from gradewell.core.errors import warn
from gradewell.core.step import Step
from gradewell.core.values import Fields
from gradewell.flows.flow import Flow
from gradewell.models.scope import current_scope


class FlowStep(Step):
    runs_user_code = True

    def __init__(self, flow: Flow) -> None:
        self.flow = flow
        self.inputs = flow.required_inputs
        self.optional_inputs = tuple(name for name in flow.inputs if name not in self.inputs)
        self.connections = flow.models
        self.definition = flow.definition
        self._not_yet_defaulted = [
            name for name in self.optional_inputs if not flow.inputs[name].is_chat_history
        ]

    @property
    def config(self) -> dict[str, Any]:
        return self.flow.config

    def _warn_of_defaults(self, inputs: Fields) -> None:
        """A flow's defaults are mostly its author's sample row, which would score well unseen."""
        if current_scope().rehearse:
            return
        for name in [name for name in self._not_yet_defaulted if name not in inputs]:
            self._not_yet_defaulted.remove(name)
            default = repr(self.flow.inputs[name].default)[:60]
            warn(
                f'The flow {self.flow.path.parent.name} got no "{name}" from a row, so it uses its '
                f"default, {default}. Map a column or a value to it."
            )
