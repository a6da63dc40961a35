"""Calling a function of the flow: a python node's tool, or a flex flow's entry."""

import inspect
from collections.abc import AsyncIterator, Callable, Iterable
from types import ModuleType
from typing import Any

from gradewell._core.errors import InputError, did_you_mean
from gradewell._core.user_code.calling import Parameters, call_user_code
from gradewell._core.values import Fields
from gradewell._flows.connections import Connections
from gradewell._flows.handles import CUSTOM_HANDLES, MODEL_HANDLES, Handle, classes_in
from gradewell._flows.stand_ins import TOOL_MARK
from gradewell._models.scope import current_scope

_HANDLES = (*MODEL_HANDLES, *CUSTOM_HANDLES)


class FlowFunction:
    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self.parameters = Parameters(function)
        self.signature = inspect.signature(function).parameters

    def annotation(self, name: str) -> Any:
        return self.signature[name].annotation if name in self.signature else None

    def check_arguments(self, given: Iterable[str]) -> None:
        name, given = self._function.__name__, list(given)
        for key in given:
            if key not in self.signature and not self.parameters.takes_others:
                raise InputError(f'{name}() takes no "{key}".{did_you_mean(key, self.signature)}')
        for key in self.parameters.required:
            if key not in given:
                raise InputError(f'{name}() needs "{key}", which is not given.')

    def handle_for(self, key: str, value: Any, connections: Connections) -> Handle | None:
        """The connection that a value names, if this parameter takes a connection."""
        annotation = self.annotation(key)
        kinds = classes_in((annotation, getattr(annotation, "__bases__", ())), _HANDLES)
        if not kinds or not isinstance(value, str) or not value:
            return None
        return connections.handle(value, is_custom=kinds[0] in CUSTOM_HANDLES)

    async def call(self, arguments: Fields) -> Any:
        """Its result. If it streams text, the whole text."""
        call = self.parameters.bind(self._function, arguments)
        return await call_user_code(lambda: _collected(call()), current_scope().timeout)


def _collected(result: Any) -> Any:
    if inspect.isgenerator(result):
        return _joined(list(result))
    return _gathered(result) if inspect.isasyncgen(result) else result


async def _gathered(stream: AsyncIterator[Any]) -> Any:
    return _joined([piece async for piece in stream])


def _joined(pieces: list[Any]) -> Any:
    return "".join(pieces) if all(isinstance(piece, str) for piece in pieces) else pieces


def tool_in(module: ModuleType, file: str) -> FlowFunction:
    marked = {id(f): f for f in vars(module).values() if inspect.isfunction(f) and _is_tool(f)}
    tools = [f for f in marked.values() if f.__module__ == module.__name__] or [*marked.values()]
    if len(tools) != 1:
        raise InputError(f"{file} must have one function marked @tool, but it has {len(tools)}.")
    return FlowFunction(tools[0])


def _is_tool(function: Callable[..., Any]) -> bool:
    return hasattr(function, TOOL_MARK)
