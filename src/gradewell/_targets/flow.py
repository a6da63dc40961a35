"""A prompt flow as the target."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from gradewell._core.values import Fields
from gradewell._flows.loading import flow_of_entry
from gradewell._flows.step import FlowStep
from gradewell._models.connection import Connect
from gradewell._targets.base import Target, as_outputs


class FlowTarget(FlowStep, Target):
    async def _answer(self, inputs: Fields) -> Fields:
        self._defaults.see(inputs)
        return as_outputs((await self.flow.run(inputs)).output)


def build_flow_target(entry: Mapping[str, Any], folder: Path, connect: Connect) -> Target:
    return FlowTarget(flow_of_entry(entry, folder, connect))
