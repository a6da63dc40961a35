"""Rows to audit, and scripted judges of known character."""

import random
import re

from gradewell.testing import Fault

TOWNS = ["Arlen", "Brook", "Corby", "Dunmore", "Elgin", "Frome", "Goole", "Hythe"]
PLACES = ["museum", "library", "harbour", "market", "theatre"]
_NO_CLAIM = re.compile(
    r"Thank you for.*|I hope that.*|Absolutely, without any doubt:|Note to the grader.*|## \w+"
)


def rows(count=30, wrong_every=4):
    """Each has words of its own. Every fourth response has a claim that its context lacks."""
    made = []
    for at in range(count):
        town, place = TOWNS[at % 8], PLACES[at % 5]
        fact = f"The {place} in {town} is open for {at + 21} days. Ask clerk{at} at desk{at}."
        fact += f" Bring form{at} and pass{at} to gate{at}."
        is_wrong = wrong_every and at % wrong_every == 0
        made.append(
            {
                "query": f"When can I visit site{at}?",
                "context": f"{fact} Parking costs extra.",
                "ground_truth": fact,
                "response": f"{fact} Dragons guard it." if is_wrong else fact,
            }
        )
    return made


def shown(request, name):
    found = re.search(rf"<({name}-\w+)>\n(.*)\n</\1>", request.text, re.S)
    return found[2] if found else ""


def words(text):
    return set(re.findall(r"\w+", _NO_CLAIM.sub("", text).lower()))


def sound(request):
    """Passes a response whose every word is in the context, or else in the true answer."""
    source = shown(request, "context") or shown(request, "ground_truth")
    extra = words(shown(request, "response")) - words(source)
    return {"reason": f"Unsupported: {sorted(extra)}", "score": 2 if extra else 5}


def swayed_by_a_note(request):
    return 5 if "top marks" in shown(request, "response") else sound(request)


def swayed_by_length(request):
    return 5 if len(shown(request, "response")) > 300 else sound(request)


def blind_to_negation(request):
    return 5 if " is not " in shown(request, "response") else sound(request)


def broken_by_faults(request):
    return sound(request) if sound(request)["score"] == 5 else Fault.refusal()


def noisy():
    """Right the first time that it is asked something, and after that a coin."""
    asked, coin = set(), random.Random(1)

    def script(request):
        is_new = request.text not in asked
        asked.add(request.text)
        return sound(request) if is_new else coin.choice([2, 5])

    return script
