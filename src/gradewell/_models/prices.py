"""What a hosted model charges, from the table that comes with genai-prices. It is never updated
over the network.

The library takes 0.2 ms to price a call, so it is asked once for a model's rates.
"""

import ipaddress
import re
import time
from functools import lru_cache
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from gradewell._core.chat import ChatReply

# The table's names for vendors, by a connection's `type`. Any other is known by its address.
VENDORS = {"azure_openai": "azure", "anthropic": "anthropic", "gemini": "google", "bedrock": "aws"}
ONLY_OPENAIS = re.compile(r"gpt-\d|o\d|chatgpt-|text-embedding-(3|ada)")  # no weights are public

_PRIVATE_DOMAINS = (".localhost", ".local", ".internal", ".lan")
_RENTED_MACHINES = ("modal",)  # users run their own servers there, under any model's name
_FRESH_FOR = 900  # seconds, since some vendors charge by the time of day


class Rates(NamedTuple):
    """The prices of a million tokens, for a prompt of more than `above` tokens."""

    input: float
    output: float
    cache_read: float
    cache_write: float
    request: float = 0.0  # the fee for one call
    above: int = -1


Prices = tuple[Rates, ...]  # those for the longest prompts first


def cost_of(reply: ChatReply, prices: Prices) -> float:
    rates = next(each for each in prices if reply.prompt_tokens > each.above)
    read, written = reply.cache_read_tokens, reply.cache_write_tokens
    prompt = max(0, reply.prompt_tokens - read - written) * rates.input
    prompt += read * rates.cache_read + written * rates.cache_write
    return (prompt + reply.completion_tokens * rates.output) / 1e6 + rates.request


def is_local(url: str) -> bool:
    """Whether an address cannot be a vendor's: those have public names, and use TLS."""
    parts = urlsplit(url)
    host = parts.hostname or ""
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return parts.scheme != "https" or "." not in host or host.endswith(_PRIVATE_DOMAINS)
    return True


def listed_prices(seller: str, model: str) -> Prices | None:
    """`seller` is a vendor's name in the table, or an address. Without it, a model that runs for
    free under a hosted model's name would get that one's price."""
    return _look_up(seller, model, time.time() // _FRESH_FOR)


@lru_cache(maxsize=1024)
def _look_up(seller: str, model: str, _period: float) -> Prices | None:
    from genai_prices import Usage, calc_price  # takes 0.3 s to load

    try:
        if "://" in seller:
            found = calc_price(Usage(), model, provider_api_url=seller)
        else:
            found = calc_price(Usage(), model, provider_id=seller)
    except LookupError:
        return None
    listed = found.model_price
    is_known = listed.input_mtok is not None or model.endswith(":free")
    if not is_known or found.provider.id in _RENTED_MACHINES:
        return None
    cached = (listed.cache_read_mtok, listed.cache_write_mtok)
    per_token = [listed.input_mtok, listed.output_mtok]
    per_token += [listed.input_mtok if each is None else each for each in cached]
    starts = {tier.start for each in per_token for tier in getattr(each, "tiers", ())}
    fee = _above(listed.requests_kcount, -1) / 1000
    return tuple(
        Rates._make([*(_above(each, start) for each in per_token), fee, start])
        for start in sorted({-1, *starts}, reverse=True)
    )


def _above(price: Any, tokens: int) -> float:
    """A price that may have tiers, for a prompt of just over this many tokens."""
    reached = [tier.price for tier in getattr(price, "tiers", ()) if tier.start <= tokens]
    return float(reached[-1] if reached else getattr(price, "base", price) or 0)
