"""The connections, models and replies that a flow's code is handed, as promptflow has them."""

import re
from collections import ChainMap
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from gradewell._core.chat import ChatReply
from gradewell._models.connection import Connection
from gradewell._models.replies import without_thinking


class Handle(ChainMap[str, Any]):
    """A connection, whose configs and secrets can be read as attributes or by key."""

    def __init__(
        self,
        secrets: Mapping[str, Any] | None = None,
        configs: Mapping[str, Any] | None = None,
        *,
        name: str = "",
        **fields: Any,
    ) -> None:
        self.name = name
        self.secrets = dict(secrets or {})
        self.configs = {**(configs or {}), **fields}
        super().__init__(self.secrets, self.configs)

    def __getattr__(self, key: str) -> Any:
        if key.startswith("__") or key not in self:
            raise AttributeError(f'the connection has no "{key}"')
        return self[key]

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name})"


class AzureOpenAIConnection(Handle):
    pass


class OpenAIConnection(Handle):
    pass


class CustomConnection(Handle):
    pass


class CustomStrongTypeConnection(CustomConnection):
    """A flow's code subclasses it to list the fields of a custom connection."""


class SerpConnection(CustomConnection):
    pass


class CognitiveSearchConnection(CustomConnection):
    pass


class AzureContentSafetyConnection(CustomConnection):
    pass


MODEL_HANDLES = (AzureOpenAIConnection, OpenAIConnection)
CUSTOM_HANDLES = (CustomConnection, *CustomConnection.__subclasses__())


def key_for_code(connection: Connection) -> str | None:
    """Given no key, OpenAI's client would send the environment's to the connection's address."""
    return connection.api_key or ("unused" if connection.credential is None else None)


class ModelConfiguration:
    connection: str | None
    resolved: Connection | None = None  # if gradewell filled the fields in, from this

    @classmethod
    def of(cls, connection: Connection) -> Self:
        options = connection.options
        known = {
            "model": connection.model,
            "azure_deployment": connection.model,
            "azure_endpoint": options.azure_endpoint,
            "base_url": options.base_url or options.azure_endpoint,
            "api_version": options.api_version,
            "organization": options.organization,
            "api_key": key_for_code(connection),
        }
        made = cls(**{key: value for key, value in known.items() if key in cls.__annotations__})
        made.resolved = connection
        return made


@dataclass
class AzureOpenAIModelConfiguration(ModelConfiguration):
    azure_deployment: str
    azure_endpoint: str | None = None
    api_version: str | None = None
    api_key: str | None = field(default=None, repr=False)
    connection: str | None = None


@dataclass
class OpenAIModelConfiguration(ModelConfiguration):
    model: str
    base_url: str | None = None
    api_key: str | None = field(default=None, repr=False)
    organization: str | None = None
    connection: str | None = None


CONFIGURATIONS = (AzureOpenAIModelConfiguration, OpenAIModelConfiguration)


def classes_in(annotation: Any, candidates: tuple[Any, ...]) -> list[Any]:
    """Read from the annotation's text, so that unions and postponed annotations work alike."""
    words = re.findall(r"\w+", str(annotation))
    return [candidate for candidate in candidates if candidate.__name__ in words]


class Record(dict[str, Any]):
    """JSON that is read by key or by attribute, as in `reply.choices[0].message`."""

    def __getattr__(self, key: str) -> Any:
        if key not in self:
            raise AttributeError(key)
        return self[key]


def with_attributes(value: Any) -> Any:
    if isinstance(value, dict):
        return Record({key: with_attributes(item) for key, item in value.items()})
    return [with_attributes(item) for item in value] if isinstance(value, list) else value


def message_of(reply: ChatReply) -> Record:
    calls = with_attributes(reply.tool_calls)
    return Record(role="assistant", content=without_thinking(reply.text) or None, tool_calls=calls)
