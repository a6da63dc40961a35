"""The providers, by the `type` that a connection gives."""

from gradewell._core.settings import ConnectionOptions
from gradewell._models.providers.azure import Azure
from gradewell._models.providers.base import Provider
from gradewell._models.providers.ollama import Ollama
from gradewell._models.providers.openai import OpenAI

PROVIDERS: dict[str, Provider] = {
    "openai": OpenAI(),
    "azure_openai": Azure(),
    "ollama": Ollama(),
}
BY_PREFIX = {provider.prefix: provider for provider in PROVIDERS.values() if provider.prefix}


def provider_of(options: ConnectionOptions) -> Provider:
    is_azure = options.azure_endpoint or options.azure_deployment
    return PROVIDERS[options.type or ("azure_openai" if is_azure else "openai")]
