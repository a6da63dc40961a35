"""Addresses as users write them: checking and comparing them, and keeping their keys apart."""

import re
from urllib.parse import SplitResult, parse_qsl, urlencode, urlsplit

from gradewell._core.errors import InputError

CHAT = "/chat/completions"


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
    return parts._replace(path=parts.path.rstrip("/").removesuffix(CHAT), fragment="")


def same_origin(url: str, other: str) -> bool:
    return _origin(url) == _origin(other)


def _origin(url: str) -> str:
    """The scheme, host and port as they are written, less a port that goes without saying."""
    scheme, _, rest = url.strip().lower().partition("://")
    host = re.split(r"[/?#]", rest)[0]
    return f"{scheme}://{host.removesuffix(':443' if scheme == 'https' else ':80')}"


def private_query(url: str) -> list[tuple[str, str]]:
    """Gateways take keys in the query, so all of it but the API version counts as secret."""
    return [pair for pair in parse_qsl(urlsplit(url).query) if pair[0] != "api-version"]


def public_url(url: str) -> str:
    parts = urlsplit(url)
    query = [pair for pair in parse_qsl(parts.query) if pair[0] == "api-version"]
    return parts._replace(query=urlencode(query)).geturl()
