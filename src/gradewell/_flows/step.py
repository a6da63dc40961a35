"""What a flow as the target and a flow as an evaluator have in common."""

from typing import Any

from gradewell._core.errors import warn
from gradewell._core.step import Step
from gradewell._core.values import Fields
from gradewell._flows.flow import Flow
from gradewell._models.scope import current_scope


class DefaultWatch:
    """A flow's defaults are mostly its author's sample row, which would score well unseen."""

    def __init__(self, owner: str, defaults: Fields) -> None:
        self._owner = owner
        self._unused = defaults

    def see(self, inputs: Fields) -> None:
        if current_scope().dry_run:
            return
        for name in [name for name in self._unused if name not in inputs]:
            default = repr(self._unused.pop(name))[:60]
            warn(
                f'{self._owner} got no "{name}" from a row, so it uses its default, {default}. '
                "Map a column or a value to it."
            )


class FlowStep(Step):
    runs_user_code = True

    def __init__(self, flow: Flow) -> None:
        self.flow = flow
        self.inputs = flow.required_inputs
        self.optional_inputs = tuple(name for name in flow.inputs if name not in self.inputs)
        self.connections = flow.models
        self.definition = flow.definition
        defaults = {
            name: flow.inputs[name].default
            for name in self.optional_inputs
            if not flow.inputs[name].is_chat_history
        }
        self._defaults = DefaultWatch(f"The flow {flow.name}", defaults)

    @property
    def config(self) -> dict[str, Any]:
        return self.flow.config
