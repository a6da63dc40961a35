"""A prompt flow as the target."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from gradewell.core.values import Fields, to_json_value
from gradewell.data.mapping import BARE_OUTPUT
from gradewell.flows.connections import Connect
from gradewell.flows.loading import flow_of_entry
from gradewell.flows.step import FlowStep
from gradewell.targets.base import Target


class FlowTarget(FlowStep, Target):
    fills_optional_inputs = True

    async def answer(self, inputs: Fields) -> Fields:
        self._warn_of_defaults(inputs)
        output = to_json_value((await self.flow.run(inputs)).output)
        return output if isinstance(output, dict) else {BARE_OUTPUT: output}


def build_flow_target(entry: Mapping[str, Any], folder: Path, connect: Connect) -> Target:
    return FlowTarget(flow_of_entry(entry, folder, connect))
