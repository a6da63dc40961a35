"""A prompt flow or a Prompty file as the target."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from gradewell._core.settings import refuse_unknown
from gradewell._core.values import Fields
from gradewell._flows.flow import FlowStep, RunnableStep
from gradewell._flows.prompty import PromptyFlow, connection_for, names_a_model
from gradewell._models.connection import Connect
from gradewell._prompts.prompty import load_prompty
from gradewell._targets.base import Target, as_outputs


class FlowTarget(FlowStep, Target):
    async def _answer(self, inputs: Fields) -> Fields:
        self._warn_of_defaults(inputs)
        return as_outputs((await self.flow.run(inputs)).output)


class PromptyTarget(RunnableStep, Target):
    def __init__(self, flow: PromptyFlow) -> None:
        watched = (name for name, each in flow.prompt.inputs.items() if each.default)
        super().__init__(flow, flow.prompt.template.origin, watched)
        self._flow = flow

    async def _answer(self, inputs: Fields) -> Fields:
        self._warn_of_defaults(inputs)
        return as_outputs(await self._flow.answer(inputs))


def build_prompty_target(entry: Mapping[str, Any], folder: Path, connect: Connect) -> Target:
    """A Prompty target, whose model is the entry's, else the file's, else the run's judge."""
    path = (folder / Path(entry["use"]).expanduser()).resolve()
    refuse_unknown(entry, ("use", "model"), path.name)
    prompt = load_prompty(path, allow_gaps=True)
    given = entry.get("model")
    is_the_files = given is None and names_a_model(prompt)
    connection = connection_for(prompt, given) if given or is_the_files else connect(None)
    target = PromptyTarget(PromptyFlow(prompt, connection))
    if is_the_files:  # which can supply its secret again
        target.definition = {"use": str(path)}
    elif stored := connection.definition():
        target.definition = {"use": str(path), "model": stored}
    return target
