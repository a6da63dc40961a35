"""A Python function from messages to text, as a model."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Any

from gradewell._core.chat import ChatMessage
from gradewell._core.errors import InputError, RowError
from gradewell._core.settings import ConnectionOptions
from gradewell._core.user_code.calling import call_user_code, require_function
from gradewell._core.user_code.fingerprints import CodeStep
from gradewell._core.user_code.loading import absolute_reference
from gradewell._core.values import map_leaves
from gradewell._models.providers.base import Endpoint, Provider


class Function(Provider):
    """Its `model` is a reference such as file.py:name. There is nothing to encode or sign."""

    title = "Python function"

    def named(self, model: str, base_url: str | None) -> ConnectionOptions:
        return ConnectionOptions(type="function", model=model)

    def address(self, options: ConnectionOptions) -> Endpoint:
        return Endpoint("python://function", options.model or "", options)


class ModelFunction(CodeStep):
    """Its code and its arguments identify it, as they do a user's evaluator."""

    def __init__(self, function: Callable[..., Any]) -> None:
        require_function("The model", function)
        try:
            inspect.signature(function).bind([])
        except TypeError:
            raise InputError(
                "A function that is a model must take one argument, the list of messages."
            ) from None
        super().__init__(function)

    async def text(self, messages: list[ChatMessage], timeout: float) -> str:
        copied = map_leaves(messages, lambda same: same)  # the function may change them
        text = await call_user_code(lambda: self._function(copied), timeout)
        if not isinstance(text, str):
            kind = type(text).__name__
            raise RowError(
                "unreadable", f"{self._name} returned a {kind}. Return the reply's text."
            )
        return text


def names_function(model: str) -> bool:
    return ".py:" in model and "://" not in model


def anchored_model(model: Any, folder: Path) -> Any:
    """A MODEL that holds in any working folder, if it is `file.py:function` in this one."""
    if isinstance(model, dict) and "model" in model:
        return model | {"model": anchored_model(model["model"], folder)}
    is_function = isinstance(model, str) and names_function(model)
    return absolute_reference(model.strip(), folder) if is_function else model
