"""The help desk of an invented ferry line. It searches a few passages and quotes from them.

`ask_flawed` has one fault in its search and one in its answers, and `ask` has neither.
"""

import re
from collections.abc import Callable

PASSAGES = {
    "fares": "An adult ticket costs 12 euros. A child ticket costs 5 euros.",
    "bicycles": "Each sailing takes 20 bicycles. A tandem needs 2 places.",
    "dogs": "A passenger may bring 3 dogs. The kennel is on deck 4.",
    "luggage": "A suitcase may weigh 25 kilos. Lockers rent for 6 euros.",
    "refunds": "Refunds take 10 days. A voucher lasts 18 months.",
    "crossing": "The crossing takes 45 minutes. Boarding closes 15 minutes before it.",
}

Terms = Callable[[str], set[str]]


def as_typed(text: str) -> set[str]:
    return set(re.findall(r"\w{4,}", text))


def normalized(text: str) -> set[str]:
    """In lower case and in the singular, so that "Refunds" matches "refund"."""
    return {word.removesuffix("s") for word in re.findall(r"\w{3,}", text.lower())} - {"the", "for"}


def search(query: str, terms: Terms) -> list[str]:
    """The ids of the two passages that share most terms with the query."""
    shared = {name: len(terms(query) & terms(text)) for name, text in PASSAGES.items()}
    return sorted(filter(shared.get, shared), key=lambda name: -shared[name])[:2]


def reply(found: list[str], choose: Callable[[list[str]], str]) -> dict[str, object]:
    context = [PASSAGES[name] for name in found]
    response = choose(re.split(r"(?<=\.) ", context[0])) if found else "I could not find that."
    return {"response": response, "retrieved_ids": found, "context": context}


def ask_flawed(query: str) -> dict[str, object]:
    """Matches words only as they are typed, and always quotes a passage's first sentence."""
    return reply(search(query, as_typed), lambda sentences: sentences[0])


def ask(query: str) -> dict[str, object]:
    def best(sentences: list[str]) -> str:
        return max(sentences, key=lambda each: len(normalized(query) & normalized(each)))

    return reply(search(query, normalized), best)
