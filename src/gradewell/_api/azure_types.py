"""The Azure SDK's names for the shapes of arguments. Each is a plain dict."""

from typing import Any, Literal, NotRequired, TypedDict


class AzureAIProject(TypedDict):
    """An Azure project, for scripts that pass one. It is never contacted."""

    subscription_id: str
    resource_group_name: str
    project_name: str


class AzureOpenAIModelConfiguration(TypedDict):
    """A `model_config` for a deployment on Azure OpenAI.

    In place of `api_key`, `credential` is an object with `get_token`, or a function that returns a
    token. Either may be async. A token is reused until near its expiry, or a minute if it has none.
    """

    azure_endpoint: str
    azure_deployment: str
    type: NotRequired[Literal["azure_openai"]]
    api_key: NotRequired[str]
    api_version: NotRequired[str]
    credential: NotRequired[Any]


class OpenAIModelConfiguration(TypedDict):
    """A `model_config` for OpenAI, or for the compatible server at `base_url`."""

    model: str
    type: NotRequired[Literal["openai"]]
    api_key: NotRequired[str]
    base_url: NotRequired[str]
    organization: NotRequired[str]
    extra_headers: NotRequired[dict[str, str]]


class EvaluatorConfig(TypedDict, total=False):
    """Where an evaluator's inputs come from: `{"column_mapping": {"query": "${data.asked}"}}`."""

    column_mapping: dict[str, Any]


class Message(TypedDict):
    """One message of a conversation. `context` is what an assistant's reply was based on."""

    role: str
    content: str | list[dict[str, Any]]
    context: NotRequired[Any]


class Conversation(TypedDict):
    """A chat's messages in order, with any `context` that holds for all of them."""

    messages: list[Message] | list[dict[str, Any]]
    context: NotRequired[Any]
