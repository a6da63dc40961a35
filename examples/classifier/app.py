"""Two versions of a router that sends a support ticket to a team. Neither needs a model."""

import re

FIRST_WORDS = {"billing": {"invoice", "refund"}, "shipping": {"parcel"}}
WORDS = {
    "billing": {"invoice", "refund", "charged", "card", "price", "receipt", "pay", "payment"},
    "shipping": {"parcel", "delivery", "courier", "arrive", "arrived", "tracking", "ship"},
    "account": {"password", "login", "email", "account", "profile", "username"},
}


def _best_team(ticket: str, words: dict[str, set[str]]) -> str:
    found = set(re.findall(r"[a-z]+", ticket.lower()))
    team = max(words, key=lambda each: len(words[each] & found))
    return team if words[team] & found else "account"


def route_baseline(ticket: str) -> dict[str, str]:
    return {"response": _best_team(ticket, FIRST_WORDS)}


def route(ticket: str) -> dict[str, str]:
    return {"response": _best_team(ticket, WORDS)}
