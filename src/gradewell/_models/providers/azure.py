"""Azure OpenAI: OpenAI's API at other addresses, with a key or with Entra ID."""

import re
from typing import Any
from urllib.parse import parse_qsl, quote, urlencode, urlsplit

from msgspec.structs import replace

from gradewell._core.errors import InputError
from gradewell._core.settings import ConnectionOptions
from gradewell._models import addresses
from gradewell._models.credentials import default_azure_credential
from gradewell._models.providers.base import Endpoint, env
from gradewell._models.providers.openai import OpenAI

API_VERSION = "2024-10-21"  # the first stable one with json_schema

_V1 = "/openai/v1"
_DOMAINS = (".azure.com", ".azure.us", ".azure.cn")
# Azure's own model servers. Other names under its domains, such as cloudapp, are anyone's machines.
_MODEL_HOST = re.compile(r"\.(openai|cognitiveservices|services\.ai)\.azure\.(com|us|cn)$")


class Azure(OpenAI):
    title = "Azure OpenAI"
    prefix = "azure"
    key_variables = ("AZURE_OPENAI_API_KEY",)

    def homes(self) -> list[str]:
        return list(filter(None, [env("AZURE_OPENAI_ENDPOINT")]))

    def named(self, model: str, base_url: str | None) -> ConnectionOptions:
        return ConnectionOptions(
            type="azure_openai",
            azure_endpoint=base_url,
            azure_deployment=model,
            api_version=env("AZURE_OPENAI_API_VERSION"),
        )

    def address(self, options: ConnectionOptions) -> Endpoint:
        endpoint = options.azure_endpoint or options.base_url or env("AZURE_OPENAI_ENDPOINT")
        deployment = options.azure_deployment or options.model
        if not endpoint:
            raise InputError(
                "The Azure model has no azure_endpoint, nor is AZURE_OPENAI_ENDPOINT set."
            )
        if not deployment:
            raise InputError("The Azure model has no azure_deployment. Give the deployment's name.")
        url = _url(endpoint, deployment, options.api_version)
        return Endpoint(
            url, deployment, replace(options, type="azure_openai", azure_endpoint=endpoint)
        )

    def without_key(self, endpoint: Endpoint) -> Any:
        url = endpoint.url
        if is_azures_own(url) or self.serves(url):
            return default_azure_credential(endpoint.model)
        return super().without_key(endpoint)

    async def sign(self, endpoint: Endpoint, payload: bytes) -> dict[str, str]:
        headers = await super().sign(endpoint, payload)
        if endpoint.api_key:
            del headers["authorization"]
            headers["api-key"] = endpoint.api_key
        return headers


def _url(endpoint: str, deployment: str, api_version: str | None) -> str:
    """Either URL style. `endpoint` may be the whole target URI that Azure's portal shows."""
    parts = addresses.split(endpoint, "azure_endpoint")
    query = dict(parse_qsl(parts.query))
    version_in_url = query.pop("api-version", None)
    root = re.sub(r"/openai(/v1|/deployments/[^/]+)?$", "", parts.path)
    if parts.path.endswith(_V1) or api_version == "v1":
        path = root + _V1
    else:
        path = f"{root}/openai/deployments/{quote(deployment, safe='')}"
        query["api-version"] = api_version or version_in_url or API_VERSION
    return parts._replace(path=path + addresses.CHAT, query=urlencode(query)).geturl()


def is_azure(url: str) -> bool:
    return (urlsplit(url).hostname or "").endswith(_DOMAINS)


def is_azures_own(url: str) -> bool:
    return bool(_MODEL_HOST.search(urlsplit(url).hostname or "")) and url.startswith("https")


def has_azure_path(url: str) -> bool:
    return urlsplit(url).path.endswith(_V1 + addresses.CHAT)
