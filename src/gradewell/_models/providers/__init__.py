"""The providers, by the `type` that a connection gives."""

from gradewell._core.settings import ConnectionOptions
from gradewell._models.providers.anthropic import Anthropic
from gradewell._models.providers.azure import Azure
from gradewell._models.providers.base import Provider
from gradewell._models.providers.bedrock import Bedrock
from gradewell._models.providers.function import Function, names_function
from gradewell._models.providers.gemini import Gemini
from gradewell._models.providers.ollama import Ollama
from gradewell._models.providers.openai import OpenAI

PROVIDERS: dict[str, Provider] = {
    "openai": OpenAI(),
    "azure_openai": Azure(),
    "anthropic": Anthropic(),
    "gemini": Gemini(),
    "bedrock": Bedrock(),
    "ollama": Ollama(),
    "function": Function(),  # type: ignore[abstract]
}
BY_PREFIX = {provider.prefix: provider for provider in PROVIDERS.values() if provider.prefix}


def provider_of(options: ConnectionOptions) -> Provider:
    for provider in BY_PREFIX.values():
        if provider.is_named_in(options):
            return provider
    is_azure = options.azure_endpoint or options.azure_deployment
    if not (options.type or is_azure or options.base_url) and names_function(options.model or ""):
        return PROVIDERS["function"]
    return PROVIDERS[options.type or ("azure_openai" if is_azure else "openai")]
