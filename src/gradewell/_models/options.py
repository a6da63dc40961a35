"""A connection's options: read from a name or a dict, checked, and filled in by the environment."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from gradewell._core.errors import InputError, did_you_mean, warn
from gradewell._core.secrets import variable_label
from gradewell._core.settings import ConnectionOptions, load_settings, validated
from gradewell._models import addresses

HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)


def from_name(name: str, base_url: str | None, credential: Any) -> ConnectionOptions:
    if "://" in name:
        raise InputError(
            "A model's name was expected, not a URL. Give the address as base_url (--judge-url)."
        )
    if options := load_settings().connections.get(name):
        return moved(options, base_url)
    provider, colon, model = name.partition(":")
    if colon and provider == "azure":
        return ConnectionOptions(
            type="azure_openai",
            azure_endpoint=base_url,
            azure_deployment=model,
            api_version=env("AZURE_OPENAI_API_VERSION"),
            api_key_env=_if_set("AZURE_OPENAI_API_KEY") if credential is None else None,
        )
    if colon and provider == "ollama":
        host = env("OLLAMA_HOST") or "127.0.0.1"
        return ConnectionOptions(model=model, base_url=base_url or addresses.ollama_base_url(host))
    return ConnectionOptions(model=name, base_url=base_url, api_key_env=_if_set("OPENAI_API_KEY"))


def from_dict(config: Mapping[str, Any]) -> ConnectionOptions:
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
    if not (means_azure(options) or options.base_url or options.api_key or options.api_key_env):
        return replace(options, api_key_env=_if_set("OPENAI_API_KEY"))  # as for a bare name
    return options


def means_azure(options: ConnectionOptions) -> bool:
    if options.type:
        return options.type == "azure_openai"
    return bool(options.azure_endpoint or options.azure_deployment)


def moved(options: ConnectionOptions, base_url: str | None) -> ConnectionOptions:
    """The connection at another address. Its secrets stay behind if they were for another host."""
    if not base_url:
        return options
    home = options.azure_endpoint or options.base_url
    if home and not addresses.same_origin(home, base_url):
        options = replace(options, api_key=None, api_key_env=None, extra_headers={})
    return replace(options, base_url=base_url, azure_endpoint=None)


def located(options: ConnectionOptions) -> tuple[str, str, ConnectionOptions]:
    """The chat API's URL, the model's name, and the options with their address filled in."""
    options = _checked(options)
    return _azure(options) if means_azure(options) else _compatible(options)


def _azure(options: ConnectionOptions) -> tuple[str, str, ConnectionOptions]:
    endpoint = options.azure_endpoint or options.base_url or env("AZURE_OPENAI_ENDPOINT")
    deployment = options.azure_deployment or options.model
    if not endpoint:
        raise InputError("The Azure model has no azure_endpoint, nor is AZURE_OPENAI_ENDPOINT set.")
    if not deployment:
        raise InputError("The Azure model has no azure_deployment. Give the deployment's name.")
    url = addresses.azure_url(endpoint, deployment, options.api_version)
    return url, deployment, replace(options, type="azure_openai", azure_endpoint=endpoint)


def _compatible(options: ConnectionOptions) -> tuple[str, str, ConnectionOptions]:
    if not options.model:
        raise InputError('The connection names no model. Give "model" or "azure_deployment".')
    if options.azure_endpoint and not options.base_url:
        raise InputError('A connection of type "openai" takes base_url, not azure_endpoint.')
    base_url = options.base_url or env("OPENAI_BASE_URL") or addresses.OPENAI_BASE_URL
    return addresses.compatible_url(base_url), options.model, replace(options, base_url=base_url)


def key_variable_for(url: str, is_azure: bool) -> str | None:
    """The standard variable whose key is meant for this very host, if there is one."""
    if is_azure and addresses.same_origin(url, env("AZURE_OPENAI_ENDPOINT") or ""):
        return _if_set("AZURE_OPENAI_API_KEY")
    return _if_set("OPENAI_API_KEY") if addresses.is_openai(url) else None


def key_of(options: ConnectionOptions) -> str | None:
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
    if (options.input_price is None) != (options.output_price is None):
        raise InputError("Give both input_price and output_price, or the cost would be too low.")
    for name, value in options.extra_headers.items():
        if not HEADER_NAME.fullmatch(name):
            raise InputError("extra_headers has a name with a space, a colon or the like in it.")
        if not value.isprintable():
            raise InputError(f'extra_headers: "{name}" holds a line break or a control character.')
    if not (options.organization or "").isprintable():
        raise InputError("organization holds a line break or a control character.")
    if not options.ca_bundle:
        return options
    bundle = Path(options.ca_bundle).expanduser().absolute()
    if not bundle.exists():
        raise InputError(f"ca_bundle names {bundle}, which does not exist.")
    return replace(options, ca_bundle=str(bundle))


def env(name: str) -> str | None:
    return os.environ.get(name, "").strip() or None


def _if_set(variable: str) -> str | None:
    return variable if env(variable) else None
