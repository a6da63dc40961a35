"""The Azure SDK's names for the shapes of arguments. Each is a plain dict."""

from typing import Any, Literal, NotRequired, TypedDict


class AzureAIProject(TypedDict):
    subscription_id: str
    resource_group_name: str
    project_name: str


class AzureOpenAIModelConfiguration(TypedDict):
    azure_endpoint: str
    azure_deployment: str
    type: NotRequired[Literal["azure_openai"]]
    api_key: NotRequired[str]
    api_version: NotRequired[str]
    credential: NotRequired[Any]


class OpenAIModelConfiguration(TypedDict):
    model: str
    type: NotRequired[Literal["openai"]]
    api_key: NotRequired[str]
    base_url: NotRequired[str]
    organization: NotRequired[str]
    extra_headers: NotRequired[dict[str, str]]


class EvaluatorConfig(TypedDict, total=False):
    column_mapping: dict[str, Any]


class Message(TypedDict):
    role: str
    content: str | list[dict[str, Any]]
    context: NotRequired[Any]


class Conversation(TypedDict):
    messages: list[Message] | list[dict[str, Any]]
    context: NotRequired[Any]
