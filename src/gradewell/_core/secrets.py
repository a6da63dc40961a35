"""What counts as a secret, and how one is kept out of stores, logs and messages."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

HIDDEN = "[hidden]"

# Such as api_key, accessToken and Authorization, but not keywords, max_tokens or author.
_SECRET_NAME = re.compile(
    r"(key|token|cookies?)$|api.?key|secret|passw|credential|jwt|auth(?!or(?!i[sz]))", re.I
)
# In a header these words may stand anywhere, as in X-Key-Id. An option like key_points is data.
_SECRET_IN_HEADER = re.compile(r"key(?!word)|(?<!max.)token|cookie|signature", re.I)
# Azure Functions and Logic Apps call their keys "code" and "sig".
_SECRET_IN_QUERY = re.compile(r"^(code|sig)$|signature", re.I)
_SHORTEST_SECRET = 6  # a placeholder such as "x" would be found in every message


def is_secret(name: str) -> bool:
    """Whether an option, argument or field of this name holds a secret."""
    return bool(_SECRET_NAME.search(name))


def is_secret_header(name: str) -> bool:
    return is_secret(name) or bool(_SECRET_IN_HEADER.search(name))


def is_secret_in_query(name: str) -> bool:
    return is_secret(name) or bool(_SECRET_IN_QUERY.search(name))


def holds_secret(value: object) -> bool:
    """Whether a JSON value has a field with a secret's name, at any depth."""
    if isinstance(value, Mapping):
        return any(is_secret(str(key)) or holds_secret(item) for key, item in value.items())
    return isinstance(value, list) and any(map(holds_secret, value))


def without_secrets(value: Any) -> Any:
    """A JSON value without the text that it has under secrets' names."""
    if isinstance(value, list):
        return [without_secrets(item) for item in value]
    if not isinstance(value, dict):
        return value
    return {
        key: without_secrets(item)
        for key, item in value.items()
        if not (is_secret(key) and isinstance(item, str) and key != "api_key_env")
    }


def scrubbed(text: str, secrets: Iterable[str], shortest: int = _SHORTEST_SECRET) -> str:
    """Text without the secrets that it echoes, be they whole or without a scheme like "Bearer"."""
    for secret in secrets:
        bare = secret.rpartition(" ")[2]
        for form, least in ((secret, shortest), (bare, _SHORTEST_SECRET)):
            if len(form) >= least:
                text = text.replace(form, HIDDEN).replace(form.replace("/", r"\/"), HIDDEN)
    return text


def variable_label(name: str) -> str:
    """An environment variable's name for a message, unless the key itself may have been pasted."""
    return name if re.fullmatch(r"[A-Z_][A-Z0-9_]*", name) else "a variable"
