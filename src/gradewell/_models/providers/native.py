"""What the vendors with an API of their own share: names, addresses and the reading of errors."""

import dataclasses
import json
import re
from collections.abc import Mapping
from typing import Any, ClassVar

from msgspec.structs import replace

from gradewell._core.errors import InputError
from gradewell._core.settings import ConnectionOptions
from gradewell._models import addresses
from gradewell._models.problems import RAW_LIMIT, Problem
from gradewell._models.providers.base import Body, Endpoint, Provider, env, from_json


class Native(Provider):
    base_url = ""
    url_variables: tuple[str, ...] = ()  # the first that is set moves the address
    # A pattern in the vendor's errors, and OpenAI's code for the same thing.
    error_codes: ClassVar[Mapping[str, str]] = {}
    # A pattern in the vendor's errors, and the parameter that it refuses, by OpenAI's name.
    refusals: ClassVar[Mapping[str, str]] = {}

    def path(self, base: str, model: str) -> str:
        """The path of a model's requests, under the path that the user gave."""
        raise NotImplementedError

    def default_url(self, model: str) -> str:
        return self.base_url

    def homes(self) -> list[str]:
        return list(filter(None, [*map(env, self.url_variables), self.base_url]))

    def named(self, model: str, base_url: str | None) -> ConnectionOptions:
        return ConnectionOptions(model=f"{self.prefix}:{model}", base_url=base_url)

    def model_in(self, options: ConnectionOptions) -> str:
        return (options.model or "").removeprefix(f"{self.prefix}:")

    def address(self, options: ConnectionOptions) -> Endpoint:
        if not (model := self.model_in(options)):
            raise InputError(f"The connection to {self.title} names no model. Give its name.")
        if options.azure_endpoint:
            raise InputError(f"A connection to {self.title} takes base_url, not azure_endpoint.")
        variable = None if options.base_url else next(filter(env, self.url_variables), None)
        base_url = options.base_url or env(variable or "") or self.default_url(model)
        parts = addresses.split(base_url, variable or "base_url")
        url = parts._replace(path=self.path(parts.path, model)).geturl()
        return Endpoint(
            url, model, replace(options, type=self.prefix, model=model, base_url=base_url)
        )

    def without_key(self, endpoint: Endpoint) -> Any:
        if addresses.same_origin(endpoint.url, self.base_url):
            raise InputError(
                f'The model "{endpoint.model}" needs a key for {self.title}: set '
                f"{' or '.join(self.key_variables)}. If a gateway with OpenAI's API serves it, "
                "give base_url (--judge-url for a judge, --model-url for --model)."
            )

    def classify(
        self, status: int, headers: Mapping[str, str], text: str, **known: bool
    ) -> Problem:
        """The error is put in OpenAI's words, which the shared rules know."""
        body = from_json(text.encode("utf-8", "replace"), Body) or {}
        error = body.get("error", body)
        message = isinstance(error, dict) and (error.get("message") or error.get("Message"))
        if not isinstance(message, str):
            return super().classify(status, headers, text, **known)
        said = f"{headers.get('x-amzn-errortype', '')} {text[:RAW_LIMIT]}"
        error = error | {"message": message}
        if code := _first_match(self.error_codes, said):
            error["type"] = code
        elif status == 400 and (parameter := _first_match(self.refusals, message[:RAW_LIMIT])):
            error |= {"type": "unsupported_value", "param": parameter}
        problem = super().classify(status, headers, json.dumps({"error": error}), **known)
        return dataclasses.replace(problem, raw=text[:RAW_LIMIT])


def _first_match(patterns: Mapping[str, str], text: str) -> str | None:
    for pattern, meaning in patterns.items():
        if match := re.search(pattern, text, re.I):
            return match.expand(meaning)
    return None


def renamed(parameters: Body, names: Mapping[str, str]) -> Body:
    return {names.get(name, name): value for name, value in parameters.items()}


def present(**fields: Any) -> Body:
    """The fields that hold something."""
    return {name: value for name, value in fields.items() if value}
