"""Every way to name a model, resolved to one address and one way to sign in."""

import dataclasses
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from gradewell._core.chat import ChatReply
from gradewell._core.errors import InputError, did_you_mean, warn
from gradewell._core.scores import Usage
from gradewell._core.secrets import (
    holds_key,
    is_secret_header,
    is_secret_in_body,
    remember,
    secrets_in_url,
    variable_holding,
    variable_label,
)
from gradewell._core.settings import ConnectionOptions, load_settings, validated
from gradewell._core.user_code.loading import absolute_reference, load_callable
from gradewell._core.values import digest
from gradewell._models import addresses
from gradewell._models.credentials import check_credential
from gradewell._models.prices import (
    ONLY_OPENAIS,
    VENDORS,
    Prices,
    Rates,
    cost_of,
    is_local,
    listed_prices,
)
from gradewell._models.providers import BY_PREFIX, PROVIDERS, azure, provider_of
from gradewell._models.providers.base import Endpoint, Provider, env
from gradewell._models.providers.function import ModelFunction, anchored_model, names_function
from gradewell._models.providers.native import Native
from gradewell._models.providers.openai import Embeddings, OpenAI, is_openai

NAMED_PREFIX = "connection:"  # a MODEL string that only gradewell.toml can resolve
SIGN_IN_FIELDS = ("api_key", "api_key_env", "organization", "extra_headers")  # for one address only
PRICE_FIELDS = ("input_price", "output_price", "cached_input_price")  # for one model only
MODEL_FORMS = f"NAME, or PROVIDER:NAME with one of {', '.join(BY_PREFIX)}"
_NO_JUDGE = (
    "No judge model is set. Pass model_config (or --judge MODEL), set GRADEWELL_JUDGE, or put "
    f'judge = "MODEL" in gradewell.toml. MODEL is {MODEL_FORMS}.'
)

# For building an evaluator only to check it or to describe it.
UNCALLED_MODEL = {"model": "none", "base_url": "http://127.0.0.1:9"}

_OWNERS = {name: provider for provider in PROVIDERS.values() for name in provider.key_variables}
# Headers and query fields that only say who calls. Any other may choose the model, as
# x-portkey-provider and x-portkey-virtual-key do.
_SIGNS_IN = re.compile(
    r"(authorization|auth|(api|subscription|functions|access|auth|secret).?key|secret|password"
    r"|(api|access|auth|bearer|security|session).?token|cookie|signature|jwt|credentials?)$"
    r"|^(x-)?(key|token)$|^(code|sig)$",
    re.I,
)
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)

_served: dict[tuple[str, str], str] = {}  # the model that the latest reply named, by URL and name


class NoJudgeError(InputError):
    """No model was named, and there is no default one."""


@dataclass(frozen=True, repr=False)
class Connection(Endpoint):
    """A model and how to reach it. Build one with `resolve_connection`."""

    credential: Any = field(default=None, hash=False)
    uses_default_chain: bool = False
    name: str | None = field(default=None, compare=False)  # in gradewell.toml, if used as it is
    provider: Provider = field(kw_only=True, compare=False)
    function: ModelFunction | None = field(default=None, kw_only=True)  # in place of a server

    def __repr__(self) -> str:
        return f"Connection({self.label})"

    @property
    def label(self) -> str:
        if self.function:
            return f"{self.model}()"
        return f"{self.model} at {self.url.split('/')[2]}"

    @cached_property
    def identity(self) -> dict[str, Any]:
        """What affects the replies."""
        identity: dict[str, Any] = {"url": addresses.public_url(self.url), "model": self.model}
        if self.function:
            identity["source"] = self.function.config["source"]
        if self.options.is_reasoning_model:
            identity["is_reasoning_model"] = True
        headers = sorted(self.options.extra_headers.items())  # a gateway may route by them
        if routing := {
            name: digest(value)[:16] if _is_private(name, value) else value
            for name, value in headers
            if not (is_secret_header(name) and _SIGNS_IN.search(name))
        }:
            identity["headers"] = routing
        query = sorted(addresses.private_query(self.url))
        if chosen := [pair for pair in query if not _SIGNS_IN.search(pair[0])]:
            identity["query"] = digest(chosen)[:16]
        return identity

    @cached_property
    def _seller(self) -> str | None:
        """Whose list of prices applies. A local server has none, unless a vendor's own variable
        says that the vendor is behind it."""
        vendor = VENDORS.get(self.options.type or "")
        if is_local(self.url):
            if self.options.type in (None, "openai") and ONLY_OPENAIS.match(self.model):
                vendor = "openai"  # its variable also names local servers, but not of these models
            return vendor if self.provider.serves(self.url) else None
        return vendor or addresses.public_url(self.url)

    @property
    def prices(self) -> Prices | None:
        """The user's, or else the listed ones."""
        given = self.options
        if given.input_price is not None and given.output_price is not None:
            cached = given.cached_input_price
            cached = given.input_price if cached is None else cached
            return (Rates(given.input_price, given.output_price, cached, given.input_price),)
        if self._seller is None:
            return None
        served = _served.get((self.url, self.model), self.model)
        if self._is_deployment:  # its name is the user's choice, and only a first guess
            return listed_prices(self._seller, served)
        return listed_prices(self._seller, self.model) or listed_prices(self._seller, served)

    @property
    def awaits_prices(self) -> bool:
        """Whether it is a deployment that has yet to name its model, in a reply."""
        is_unseen = self._is_deployment and (self.url, self.model) not in _served
        return is_unseen and self.options.input_price is None

    @property
    def has_prices(self) -> bool:
        return self.awaits_prices or self.prices is not None

    @cached_property
    def _is_deployment(self) -> bool:
        return self._seller is not None and (self.is_azure or azure.is_azure(self.url))

    @property
    def is_azure(self) -> bool:
        return self.options.type == "azure_openai"

    @property
    def is_hosted(self) -> bool:
        """Whether OpenAI or Azure serves it, rather than a compatible server."""
        return self.is_azure or is_openai(self.url) or azure.is_azure(self.url)

    @property
    def signs_in(self) -> bool:
        """Whether its requests carry a key or a token of any kind."""
        has_header = any(map(is_secret_header, self.options.extra_headers))
        return bool(self.api_key) or self.credential is not None or has_header

    @property
    def secrets(self) -> list[str]:
        return [self.api_key, *self._other_secrets] if self.api_key else self._other_secrets

    @property
    def _other_secrets(self) -> list[str]:
        headers = self.options.extra_headers.items()
        in_headers = [value for name, value in headers if _is_private(name, value)]
        return in_headers + [value for _, value in addresses.private_query(self.url)]

    def definition(self) -> str | dict[str, Any] | None:
        """JSON that resolves to this connection again, or None if that would take a secret."""
        has_own_credential = self.credential is not None and not self.uses_default_chain
        if has_own_credential or (self.function and not self.options.model):
            return None
        if self.options.api_key or self._other_secrets:
            return self.name and NAMED_PREFIX + self.name
        definition: dict[str, Any] = msgspec.to_builtins(self.options)
        return definition

    def usage(self, reply: ChatReply) -> Usage:
        """What one call with this reply has consumed."""
        if self._seller:
            _served[self.url, self.model] = reply.model or self.model
        return self._priced(reply)

    def expected_usage(self, prompt_tokens: int, completion_tokens: int) -> Usage:
        return self._priced(ChatReply("", None, None, prompt_tokens, completion_tokens))

    def _priced(self, reply: ChatReply) -> Usage:
        tokens = reply.prompt_tokens, reply.completion_tokens
        if prices := self.prices:
            return Usage(1, 0, *tokens, cost_of(reply, prices))
        return Usage(1, 0, *tokens, unpriced=(self.model,))


def _is_private(header: str, value: str) -> bool:
    is_named = is_secret_header(header) or is_secret_in_body(header, value)
    return is_named or holds_key(value) or bool(variable_holding(value))


ModelConfig = str | Mapping[str, Any] | Callable[..., Any] | Connection | None
Connect = Callable[[ModelConfig], Connection]  # as a door resolves names; None is its judge


def is_bare_name(model: str, base_url: str | None = None) -> bool:
    """Whether a MODEL string leaves it open which server has the model.

    Beside an address, a name such as anthropic:MODEL does, since gateways route by such names.
    """
    own = (name for name, each in BY_PREFIX.items() if not (base_url and isinstance(each, Native)))
    has_prefix = model.startswith((*(f"{name}:" for name in own), NAMED_PREFIX))
    return not (has_prefix or names_function(model)) and model not in load_settings().connections


def names_its_provider(config: Mapping[str, Any]) -> bool:
    """Whether a dict's model says whose it is, so that another model in its place would not."""
    return str(config.get("model")).startswith(tuple(f"{name}:" for name in BY_PREFIX))


def resolve_named(name: str, fallback_model: str | None) -> Connection:
    """A connection of gradewell.toml. The fallback applies only if that names no model."""
    options = load_settings().connections[name]
    if options.model or options.azure_deployment:
        return resolve_connection(name)
    if not fallback_model:
        raise InputError(f'the connection "{name}" names no model, nor does its user. Give one.')
    return _connect(replace(options, model=fallback_model), None)


def with_model(connection: Connection, model: str) -> Connection:
    """Another model at the same address, with the same key. The user's prices stay behind."""
    if model == connection.model or connection.function:
        return connection
    named = {"azure_deployment" if connection.is_azure else "model": model}
    options = replace(connection.options, **named, **dict.fromkeys(PRICE_FIELDS))
    return _readdressed(connection, connection.provider, options)


def for_embeddings(connection: Connection) -> Connection:
    if not isinstance(connection.provider, OpenAI):
        raise InputError(
            f"{connection.label} cannot embed texts: that takes OpenAI's embeddings API. "
            'Name a model on a server that has it, or "local".'
        )
    return _readdressed(connection, Embeddings(connection.provider), connection.options)


def _readdressed(old: Connection, provider: Provider, options: ConnectionOptions) -> Connection:
    at = provider.address(options)
    return dataclasses.replace(
        old, url=at.url, model=at.model, options=at.options, provider=provider, name=None
    )


def resolve_connection(
    model_config: ModelConfig,
    *,
    credential: Any = None,
    base_url: str | None = None,
    api_key_env: str | None = None,
) -> Connection:
    """The connection that a MODEL string, an Azure or OpenAI dict or the default judge names.

    `base_url` replaces the address, and `api_key_env` the key. `credential` signs in to Azure where
    no key is given.
    """
    if isinstance(model_config, Connection):
        return model_config
    if callable(model_config):
        function = ModelFunction(model_config)
        return _calling(function, ConnectionOptions(model=(function.definition or {}).get("use")))
    if model_config is None:
        model_config = default_judge() or ""
    if isinstance(model_config, str):
        name = model_config.strip().removeprefix(NAMED_PREFIX)
        if not name:
            raise NoJudgeError(_NO_JUDGE)
        is_listed = name in load_settings().connections
        if name != model_config.strip() and not is_listed:
            raise InputError(
                f'There is no connection "{name}" in gradewell.toml here. '
                "Add it, or run this in the server's folder, if it came from a server."
            )
        connection = _connect(_keyed(_from_name(name, base_url), api_key_env), credential)
        is_as_listed = is_listed and not (base_url or api_key_env)
        return dataclasses.replace(connection, name=name) if is_as_listed else connection
    if not isinstance(model_config, Mapping):
        raise InputError(
            f"model_config must be a name, a dict or a function, not {type(model_config).__name__}."
        )
    options, own_credential = _from_dict(model_config), model_config.get("credential")
    # A key with no address beside it is for the address that comes with it, unless it has a home.
    has_home = options.azure_endpoint or options.base_url or options.api_key_env in _OWNERS
    if base_url and has_home and not _is_home(options, base_url):
        options, own_credential = _signed_out(options), None
    options = _keyed(_at(options, base_url), api_key_env)
    if own_credential is not None:
        return _connect(options, own_credential, for_any_host=True)
    return _connect(options, credential)


def for_another_address(config: Mapping[str, Any], base_url: str) -> dict[str, Any]:
    """A file's `model_config`, less what it had for its own address if `base_url` is another."""
    known = ("type", "base_url", "azure_endpoint", "azure_deployment")
    stays = _is_home(_from_dict({key: config[key] for key in known if key in config}), base_url)
    return {key: value for key, value in config.items() if stays or key not in SIGN_IN_FIELDS}


def default_judge() -> str | None:
    return env("GRADEWELL_JUDGE") or load_settings().judge


def _connect(options: ConnectionOptions, credential: Any, for_any_host: bool = False) -> Connection:
    provider = provider_of(options)
    if provider is PROVIDERS["function"]:
        reference = absolute_reference(options.model or "", Path.cwd())
        function = ModelFunction(load_callable(reference, {}))
        return _calling(function, replace(_checked(options), model=reference))
    if provider.is_named_in(options):
        options = _as_named(provider, options)
    at = provider.address(_checked(options))
    plain = Connection(at.url, at.model, at.options, provider=provider)
    connection = _signed_in(plain, credential, for_any_host)
    keys = (value for name, value in options.extra_headers.items() if is_secret_header(name))
    remember(connection.api_key, *keys, *secrets_in_url(at.url))
    remember(*connection.secrets, are_keys=False)  # the rest may be a tenant's or a model's name
    return connection


def _as_named(provider: Provider, options: ConnectionOptions) -> ConnectionOptions:
    """The options of a connection whose `model` is PREFIX:MODEL, with what that stands for."""
    has_key = options.api_key or options.api_key_env not in (None, *provider.key_variables)
    if has_key and env("OPENAI_BASE_URL"):
        kind = next(name for name, each in PROVIDERS.items() if each is provider)
        raise InputError(
            f'The key for "{options.model}" may be for {provider.title} or for OPENAI_BASE_URL. '
            f'Give base_url (--judge-url) for the gateway, or type = "{kind}" and the bare name.'
        )
    named = provider.named((options.model or "").partition(":")[2], None)
    given = {k: v for k, v in msgspec.to_builtins(options).items() if k != "model"}
    return replace(named, **given)


def _calling(function: ModelFunction, options: ConnectionOptions) -> Connection:
    provider = PROVIDERS["function"]
    at = provider.address(replace(options, type="function"))
    name = function.config["code"]
    return Connection(at.url, name, at.options, provider=provider, function=function)


def _signed_in(plain: Connection, credential: Any, for_any_host: bool) -> Connection:
    """With the key that was named for it, or else with the provider's if the address is its own."""
    url, options = plain.url, plain.options
    is_azure = plain.is_azure or azure.is_azure(url)
    if not (options.api_key or options.api_key_env):
        # A token for Azure is of no use elsewhere, and must not be shown there.
        if credential is not None and (is_azure or for_any_host or azure.has_azure_path(url)):
            return dataclasses.replace(plain, credential=check_credential(credential))
        # Not kept in the options: by the time that a run resumes, the key may be another server's.
        options = replace(options, api_key_env=_key_variable_for(plain))
    if key := _key_of(options):
        return dataclasses.replace(plain, api_key=key)
    if plain.signs_in:
        return plain
    signer = BY_PREFIX["azure"] if azure.is_azures_own(url) else plain.provider
    if chain := signer.without_key(plain):
        return dataclasses.replace(plain, credential=chain, uses_default_chain=True)
    return plain


def _from_name(name: str, base_url: str | None) -> ConnectionOptions:
    if "://" in name:
        raise InputError(
            "A model's name was expected, not a URL. Give the address as base_url (--judge-url)."
        )
    settings = load_settings()
    if names_function(name) and name not in settings.connections:
        folder = settings.folder if name == settings.judge else Path.cwd()
        return PROVIDERS["function"].named(anchored_model(name, folder), base_url)
    if options := settings.connections.get(name):
        options = replace(options, model=anchored_model(options.model, settings.folder))
        is_moved = base_url and not _is_home(options, base_url)
        return _at(_signed_out(options) if is_moved else options, base_url)
    prefix, colon, model = name.partition(":")
    if colon and prefix in BY_PREFIX:
        return BY_PREFIX[prefix].named(model, base_url)
    return PROVIDERS["openai"].named(name, base_url)


def _from_dict(config: Mapping[str, Any]) -> ConnectionOptions:
    known = (*ConnectionOptions.__struct_fields__, "credential")
    fields = {}
    for name, value in config.items():
        if name not in known:
            advice = did_you_mean(str(name), known)
            warn(f'model_config has an unknown key "{name}", which is ignored.{advice}')
        elif isinstance(value, str | os.PathLike):
            if text := str(value).strip():
                fields[name] = text
        elif value is not None:
            fields[name] = value
    # Even with no value, an Azure key shows what was meant: it must not fall through to OpenAI.
    if "azure_endpoint" in config and "base_url" not in fields:
        fields.setdefault("type", "azure_openai")
    options: ConnectionOptions = validated(fields, ConnectionOptions, "model_config")
    return options


def _is_home(options: ConnectionOptions, url: str) -> bool:
    """Whether a URL is on the server that the options name, or else on their provider's."""
    if home := options.azure_endpoint or options.base_url:
        return addresses.same_origin(home, url)
    return provider_of(options).serves(url)


def _signed_out(options: ConnectionOptions) -> ConnectionOptions:
    blank = ConnectionOptions()
    return replace(options, **{name: getattr(blank, name) for name in SIGN_IN_FIELDS})


def _at(options: ConnectionOptions, base_url: str | None) -> ConnectionOptions:
    return replace(options, base_url=base_url, azure_endpoint=None) if base_url else options


def _keyed(options: ConnectionOptions, api_key_env: str | None) -> ConnectionOptions:
    return replace(options, api_key=None, api_key_env=api_key_env) if api_key_env else options


def _key_variable_for(connection: Connection) -> str | None:
    """The standard variable whose key is meant for this very host, if there is one."""
    owners = [connection.provider]
    if connection.is_azure or azure.is_azure(connection.url):
        owners = [BY_PREFIX["azure"], PROVIDERS["openai"], *owners]
    variables = (
        name for each in owners if each.serves(connection.url) for name in each.key_variables
    )
    return next(filter(env, variables), None)


def _key_of(options: ConnectionOptions) -> str | None:
    key, variable = options.api_key, options.api_key_env
    if not key and variable:
        key = env(variable)
        if not key:
            shown = variable_label(variable)
            raise InputError(f"api_key_env names {shown}, which is not set. Set it to the key.")
    if key and not (key.isascii() and key.isprintable()):
        raise InputError("The API key holds a line break or a non-ASCII character. Copy it again.")
    return key


def _checked(options: ConnectionOptions) -> ConnectionOptions:
    has_any = any(getattr(options, name) is not None for name in PRICE_FIELDS)
    if has_any and None in (options.input_price, options.output_price):
        raise InputError("Give both input_price and output_price, or the cost would be too low.")
    check_headers(options.extra_headers, "extra_headers")
    if not (options.organization or "").isprintable():
        raise InputError("organization holds a line break or a control character.")
    return replace(options, ca_bundle=existing_bundle(options.ca_bundle))


def check_headers(headers: Mapping[str, str], field: str) -> None:
    for name, value in headers.items():
        if not _HEADER_NAME.fullmatch(name):
            raise InputError(f"{field} has a name with a space, a colon or the like in it.")
        if not value.isprintable():
            raise InputError(f'{field}: "{name}" holds a line break or a control character.')


def existing_bundle(given: str | os.PathLike[str] | None) -> str | None:
    """The full path of a `ca_bundle`, if one is given."""
    bundle = Path(given).expanduser().absolute() if given else None
    if bundle and not bundle.exists():
        raise InputError(f"ca_bundle names {bundle}, which does not exist.")
    return str(bundle) if bundle else None
