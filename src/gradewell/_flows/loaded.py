"""What load_flow() hands to users: a function, with the machinery out of reach."""

import inspect
import keyword
from collections.abc import Mapping, Sequence
from typing import Any, Never, Protocol

from msgspec import UNSET

from gradewell._core.errors import InputError
from gradewell._core.loops import engine_loop, run_blocking, run_on
from gradewell._core.step import Step
from gradewell._core.values import Fields
from gradewell._models.connection import Connection

# promptflow's members, and what does their job here.
_INSTEAD = {
    "context": "Give connections= and variant= to load_flow().",
    "invoke": "Call it with its inputs as keywords.",
}


class Runnable(Protocol):
    """A prompt flow or a Prompty file."""

    name: str
    config: dict[str, Any]
    models: Sequence[Connection]

    @property
    def defaults(self) -> Mapping[str, Any]:
        """Every input's default. One that is required has UNSET."""

    async def call(self, inputs: Fields) -> Any:
        """A user's own call, on the engine's loop."""


class LoadedFlow(Step):
    """Call it with its inputs as keywords, or pass it to evaluate() as a target or an evaluator.

    As a Step, it counts in the fingerprint of any code that holds it.
    """

    def __init__(self, runnable: Runnable) -> None:
        self._runnable = runnable
        self.connections = runnable.models
        self.__signature__ = _signature(runnable.defaults)

    @property
    def config(self) -> dict[str, Any]:
        return self._runnable.config

    def __repr__(self) -> str:
        return f"<flow {self._runnable.name!r}>"

    def __call__(self, /, *positional: Never, **inputs: Any) -> Any:
        self._refuse(positional)
        return run_blocking(self._runnable.call(inputs))

    async def acall(self, /, *positional: Never, **inputs: Any) -> Any:
        """The same call, from any event loop."""
        self._refuse(positional)
        return await run_on(engine_loop(), self._runnable.call(inputs))

    def _refuse(self, positional: Sequence[Any]) -> None:
        if positional:
            names = ", ".join(self._runnable.defaults)
            raise InputError(f"{self._runnable.name} takes its inputs as keywords only: {names}.")

    def __getattr__(self, name: str) -> Never:
        raise _absent(name)

    def __setattr__(self, name: str, value: object) -> None:
        if name in _INSTEAD:  # or a script's choice of connections would be dropped unseen
            raise _absent(name)
        super().__setattr__(name, value)


def unwrapped(given: object) -> object:
    """The flow or the Prompty file behind what load_flow() gave. Anything else, as it is."""
    return given._runnable if isinstance(given, LoadedFlow) else given


def _absent(name: str) -> AttributeError:
    return AttributeError(f'A loaded flow has no "{name}". {_INSTEAD.get(name, "")}'.strip())


def _signature(defaults: Mapping[str, Any]) -> inspect.Signature:
    parameter = inspect.Parameter
    parameters = [
        parameter(
            name, parameter.KEYWORD_ONLY, default=parameter.empty if default is UNSET else default
        )
        for name, default in defaults.items()
        if name.isidentifier() and not keyword.iskeyword(name)
    ]
    if len(parameters) < len(defaults):  # a name such as "class"
        parameters.append(parameter("other_inputs", parameter.VAR_KEYWORD))
    return inspect.Signature(parameters)
