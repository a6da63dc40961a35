"""Bearer tokens from an Azure credential or a plain callable, fetched off the engine's loop."""

import asyncio
import functools
import importlib
import time
from typing import Any

from gradewell._core.errors import InputError, RowError, RunStoppedError
from gradewell._core.secrets import remember
from gradewell._core.user_code.calling import call_user_code

SCOPE = "https://ai.azure.com/.default"
_RENEW_BEFORE = 120.0  # seconds before expiry
_BARE_TOKEN_LIFE = 60.0  # a callable's string does not say when it expires


def check_credential(credential: Any) -> Any:
    if not callable(getattr(credential, "get_token", credential)):
        raise InputError(
            "credential must have a get_token method, or be a function that returns a token. "
            "Give a key as api_key."
        )
    return credential


def default_azure_credential(deployment: str) -> Any:
    try:
        identity = importlib.import_module("azure.identity")
    except ImportError:
        raise InputError(
            f'The Azure deployment "{deployment}" has no key. Give api_key, api_key_env or a '
            "credential, set AZURE_OPENAI_ENDPOINT with AZURE_OPENAI_API_KEY, or "
            "`pip install azure-identity` to sign in with Entra ID."
        ) from None
    return _one_instance(identity.DefaultAzureCredential)


@functools.cache
def _one_instance(credential_class: Any) -> Any:
    """All evaluators share it, and so its token."""
    return credential_class()


class TokenSource:
    """Holds a token until it is near expiry. Callers that need a new one share one fetch."""

    def __init__(self, credential: Any) -> None:
        self._credential = credential
        self._fetching = asyncio.Lock()
        self._renew_at = 0.0
        self._token = ""

    async def token(self) -> str:
        if time.time() >= self._renew_at:
            async with self._fetching:
                if time.time() >= self._renew_at:
                    await self._renew()
        return self._token

    def discard(self, token: str) -> None:
        """The server refused this token, so the next call fetches another."""
        if token == self._token:
            self._renew_at = 0.0

    async def _renew(self) -> None:
        get_token = getattr(self._credential, "get_token", None)
        fetch = functools.partial(get_token, SCOPE) if get_token else self._credential
        try:
            fetched = await call_user_code(fetch, None)  # the request's own timeout covers it
        except RowError as error:
            raise RunStoppedError(
                f"The credential gave no token ({error.message}). Sign in again, or give api_key."
            ) from error
        token = getattr(fetched, "token", fetched)
        if not (isinstance(token, str) and token.strip() and token.strip().isprintable()):
            raise RunStoppedError("The credential must give a token as one line of text.")
        self._token = token.strip()
        remember(self._token)
        now = time.time()
        if expires_on := getattr(fetched, "expires_on", None):
            self._renew_at = max(expires_on - _RENEW_BEFORE, (now + expires_on) / 2)
        else:
            self._renew_at = now + _BARE_TOKEN_LIFE
