"""Two assistants that book a table. One remembers only the turn before, and so asks again."""

import re

DETAILS = {
    "day": (r"\b((?:Mon|Tues|Wednes|Thurs|Fri|Satur|Sun)day)\b", "Which day would you like?"),
    "people": (r"\b(\d+) (?:people|of us)\b", "For how many people?"),
    "name": (r"\b(?:name is|[Uu]nder) ([A-Z]\w+)", "Under which name?"),
}


def forgetful(query, history):
    return _reply(query, history[-2:])


def attentive(query, history):
    return _reply(query, history)


def _reply(query, history):
    told = " ".join([*(each["content"] for each in history if each["role"] == "user"), query])
    booking = {}
    for detail, (pattern, question) in DETAILS.items():
        if not (found := re.findall(pattern, told)):
            return question
        booking[detail] = found[-1]  # a guest may change their mind
    return {
        "response": "Booked for {name}: {people} people on {day}.".format(**booking),
        "tool_calls": [{"name": "book_table", "arguments": booking, "output": "confirmed"}],
    }
