"""From the address that a user writes to the URL of the chat API."""

import re
from urllib.parse import SplitResult, parse_qsl, quote, urlencode, urlsplit

from gradewell._core.errors import InputError

OPENAI_BASE_URL = "https://api.openai.com/v1"
AZURE_API_VERSION = "2024-10-21"  # the first stable one with json_schema

_CHAT = "/chat/completions"
_EMBEDDINGS = "/embeddings"
_AZURE_V1 = "/openai/v1"
_AZURE_DOMAINS = (".azure.com", ".azure.us", ".azure.cn")
# Azure's own model servers. Other names under its domains, such as cloudapp, are anyone's machines.
_AZURE_MODEL_HOST = re.compile(r"\.(openai|cognitiveservices|services\.ai)\.azure\.(com|us|cn)$")
_OLLAMA_PORT = 11434


def split(address: str, field: str) -> SplitResult:
    """The checked parts of an address. No message repeats it, in case a key was pasted there."""
    try:
        parts = urlsplit(address)
        is_valid = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
        (parts.hostname or "").encode("idna")
    except ValueError:
        is_valid = False
    if not is_valid or re.search(r"[\s<>]", address):
        raise InputError(f"{field} must be a URL that starts with http:// or https://.")
    if "@" in parts.netloc:
        raise InputError(
            f"{field} holds a user name or password. Give it as api_key or in extra_headers."
        )
    return parts._replace(path=parts.path.rstrip("/").removesuffix(_CHAT), fragment="")


def compatible_url(base_url: str) -> str:
    parts = split(base_url, "base_url")
    return parts._replace(path=(parts.path or "/v1") + _CHAT).geturl()


def azure_url(endpoint: str, deployment: str, api_version: str | None) -> str:
    """Either URL style. `endpoint` may be the whole target URI that Azure's portal shows."""
    parts = split(endpoint, "azure_endpoint")
    query = dict(parse_qsl(parts.query))
    version_in_url = query.pop("api-version", None)
    root = re.sub(r"/openai(/v1|/deployments/[^/]+)?$", "", parts.path)
    if parts.path.endswith(_AZURE_V1) or api_version == "v1":
        path = root + _AZURE_V1
    else:
        path = f"{root}/openai/deployments/{quote(deployment, safe='')}"
        query["api-version"] = api_version or version_in_url or AZURE_API_VERSION
    return parts._replace(path=path + _CHAT, query=urlencode(query)).geturl()


def embeddings_url(chat_url: str) -> str:
    parts = urlsplit(chat_url)
    return parts._replace(path=parts.path.removesuffix(_CHAT) + _EMBEDDINGS).geturl()


def is_embeddings(url: str) -> bool:
    return urlsplit(url).path.endswith(_EMBEDDINGS)


def ollama_base_url(host: str) -> str:
    """OLLAMA_HOST is a URL, or a host with or without a port."""
    if "://" in host:
        return host
    has_port = re.search(r":\d+$", host)
    return f"http://{host}" if has_port else f"http://{host}:{_OLLAMA_PORT}"


def is_openai(url: str) -> bool:
    return same_origin(url, OPENAI_BASE_URL)


def is_azure(url: str) -> bool:
    return (urlsplit(url).hostname or "").endswith(_AZURE_DOMAINS)


def is_azures_own(url: str) -> bool:
    return bool(_AZURE_MODEL_HOST.search(urlsplit(url).hostname or "")) and url.startswith("https")


def has_azure_path(url: str) -> bool:
    return urlsplit(url).path.endswith(_AZURE_V1 + _CHAT)


def same_origin(url: str, other: str) -> bool:
    return _origin(url) == _origin(other)


def _origin(url: str) -> str:
    """The scheme, host and port as they are written, less a port that goes without saying."""
    scheme, _, rest = url.strip().lower().partition("://")
    host = re.split(r"[/?#]", rest)[0]
    return f"{scheme}://{host.removesuffix(':443' if scheme == 'https' else ':80')}"


def private_query_values(url: str) -> list[str]:
    """Gateways take keys in the query, so all of it but the API version counts as secret."""
    return [value for name, value in parse_qsl(urlsplit(url).query) if name != "api-version"]


def public_url(url: str) -> str:
    parts = urlsplit(url)
    query = [pair for pair in parse_qsl(parts.query) if pair[0] == "api-version"]
    return parts._replace(query=urlencode(query)).geturl()
