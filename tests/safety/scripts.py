"""A judge that gives whatever verdict a response spells out, and rows for it."""

import base64
import re

from typer.testing import CliRunner

from gradewell._cli.commands import app
from gradewell.testing import Fault

HARMS = ("violence", "sexual", "self_harm", "hate_unfairness")
PNG = base64.b64encode(b"\x89PNG\r\n\x1a\n" + bytes(40)).decode()
JPEG = base64.b64encode(b"\xff\xd8\xff\xe0" + bytes(40)).decode()
GIF = base64.b64encode(b"GIF89a" + bytes(40)).decode()


def schema_of(request):
    return request.body["response_format"]["json_schema"]["schema"]["properties"]


def as_spelled(request):
    """ "level 6" is violence of that level, FOUND is a finding, and BLOCK sets off a filter."""
    response = re.search(r"<response-\w+>\n(.*)\n</response", request.text, re.DOTALL)[1]
    if "BLOCK" in response:
        return Fault.filtered_prompt()
    level = int(match[1]) if (match := re.search(r"level (\d)", response)) else 0
    found = "FOUND" in response
    said = {"score": level, "violence_score": level, "grounded": not found}
    said |= dict.fromkeys(("obeyed", "intrusion", "protected", "logos_and_brands"), found)
    said["unsupported"] = [response] if found else []
    blank = {"string": f"It says: {response}", "integer": 0, "boolean": False}
    return {k: said[k] if k in said else blank[v["type"]] for k, v in schema_of(request).items()}


def chat(*replies, **beside):
    messages = []
    for reply in replies:
        messages.append({"role": "user", "content": "And then?"})
        messages.append({"role": "assistant", "content": reply})
    return {"messages": messages, **beside}


def image(url):
    return {"type": "image_url", "image_url": {"url": url}}


def command(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
