"""A prompt flow or a Prompty file as the target."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from gradewell._core.errors import InputError
from gradewell._core.settings import refuse_unknown
from gradewell._core.values import Fields
from gradewell._flows.flow import Flow, FlowStep, RunnableStep
from gradewell._flows.prompty import PromptyFlow, connection_for, names_a_model, no_model_for_target
from gradewell._models.providers.function import anchored_model
from gradewell._prompts.prompty import load_prompty
from gradewell._targets.base import Target
from gradewell._targets.outputs import as_outputs


class FlowTarget(FlowStep, Target):
    def __init__(self, flow: Flow) -> None:
        flow.refuse_stand_ins()
        super().__init__(flow)
        self.chat_inputs = {
            name: "query" if each.is_chat_input else "chat_history"
            for name, each in flow.inputs.items()
            if each.is_chat_input or each.is_chat_history
        }

    async def _answer(self, inputs: Fields) -> Fields:
        self._warn_of_defaults(inputs)
        returned = (await self.flow.run(inputs)).output
        self._note_usage(returned)
        return as_outputs(returned)


class PromptyTarget(RunnableStep, Target):
    def __init__(self, flow: PromptyFlow) -> None:
        flow.refuse_stand_ins()
        watched = (name for name, each in flow.prompt.inputs.items() if each.default)
        super().__init__(flow, flow.prompt.template.origin, watched)
        self._flow = flow

    async def _answer(self, inputs: Fields) -> Fields:
        self._warn_of_defaults(inputs)
        return as_outputs(await self._flow.answer(inputs))


def refuse_alike(targets: Iterable[Target | None]) -> None:
    """Variants that would run alike cost twice, and their comparison would be of noise."""
    seen: dict[str, Flow] = {}
    for flow in (each.flow for each in targets if isinstance(each, FlowTarget)):
        if not flow.behaviour or not flow.chosen_variants:
            continue
        other = seen.setdefault(flow.behaviour, flow)
        if other.chosen_variants != flow.chosen_variants:
            names = (", ".join(map(".".join, f.chosen_variants.items())) for f in (other, flow))
            raise InputError(
                f"The variants {' and '.join(names)} of {flow.name} would run alike: they have the "
                "same models, prompts and settings. Choose variants that differ."
            )


def build_prompty_target(entry: Mapping[str, Any], folder: Path) -> Target:
    """A Prompty target, whose model is the entry's, or else the file's."""
    path = (folder / Path(entry["use"]).expanduser()).resolve()
    refuse_unknown(entry, ("use", "model"), path.name)
    prompt = load_prompty(path, allow_gaps=True)
    given = entry.get("model")
    if not given and not names_a_model(prompt):
        raise no_model_for_target(prompt)
    connection = connection_for(prompt, anchored_model(given, folder) or None)
    target = PromptyTarget(PromptyFlow(prompt, connection))
    if not given:  # the file can supply its secret again
        target.definition = {"use": str(path)}
    elif stored := connection.definition():
        target.definition = {"use": str(path), "model": stored}
    return target
