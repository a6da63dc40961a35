"""A Prompty text that came from the library or over the network, and not from the user's disk.

It may read no variable and no file, and name no model. Its template can only print values and
choose between blocks, so what it costs to render is bounded by its own size and the row's.
"""

import re
from typing import Any

from gradewell._core.errors import InputError
from gradewell._core.values import as_text, to_json_value
from gradewell._prompts.chat_template import ROLES, normalise_newlines
from gradewell._prompts.front_matter import split_front_matter
from gradewell._prompts.prompty import Prompty, is_mustache, parse_prompty

_MOST_CHARACTERS = 100_000
_MOST_VALUES = 100
_FILTERS = (
    *("fence", "words_not_in", "trim", "upper", "lower", "length", "first", "last", "default"),
    "tojson",
)
_TESTS = ("defined", "undefined", "none", "string", "number")
_NODES = (
    *("Output", "TemplateData", "Name", "Const", "Getattr", "Getitem", "Filter", "Test"),
    *("If", "CondExpr", "Compare", "Operand", "And", "Or", "Not"),
)
_CONNECTING = ("configuration", "connection")
_ROLE_ATTRIBUTES = re.compile(rf"(?:{'|'.join(ROLES)}|\}}\}})\[[ \t]*\w+[ \t]*=(.*)", re.I)
_MOST_ATTRIBUTE_CHARACTERS = 200  # the time to read them grows with the square of their length


def parse_untrusted_prompty(text: str, *, origin: str) -> Prompty:
    if len(text) > _MOST_CHARACTERS:
        raise InputError(f"{origin} is longer than {_MOST_CHARACTERS:,} characters. Shorten it.")
    source = normalise_newlines(text.removeprefix("\ufeff"))
    fields, body, first_line, _ = split_front_matter(source, origin=origin)
    if len(as_text(to_json_value(fields))) > _MOST_CHARACTERS:  # its defaults can be printed
        raise InputError(f"{origin} is too long with its YAML aliases written out. Shorten it.")
    model = fields.get("model")
    if isinstance(model, dict) and any(model.get(key) for key in _CONNECTING):
        raise InputError(f"{origin} names a connection. Remove it: the run chooses the judge.")
    if _holds_reference(fields):
        raise InputError(f"{origin} cannot use ${{env:...}} or ${{file:...}}. Write the values in.")
    for attributes in _ROLE_ATTRIBUTES.findall(body):
        if len(attributes) > _MOST_ATTRIBUTE_CHARACTERS or "{{" in attributes:
            raise InputError(f"{origin}: a role's attributes must be short, and plain text.")
    if is_mustache(fields, origin):
        _check_mustache(body, origin)
    else:
        _check_template(body, origin, first_line)  # before compiling, which works constants out
    return parse_prompty(source, origin=origin)


def _holds_reference(value: Any) -> bool:
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        return any(map(_holds_reference, value))
    return isinstance(value, str) and value.lstrip().startswith("${")


def _check_mustache(body: str, origin: str) -> None:
    from gradewell._prompts.mustache import MustacheTemplate

    tags = MustacheTemplate(body, origin=origin).tags
    if section := next((tag for tag in tags if tag.kind == "section"), None):
        raise InputError(
            f"{origin}: a shared prompt cannot loop, as {{{{#{section.key}}}}} may. "
            "Write it in Jinja2, with if."
        )
    if len(tags) > _MOST_VALUES:
        raise InputError(f"{origin} uses more than {_MOST_VALUES} values. Use fewer.")


def _check_template(body: str, origin: str, first_line: int) -> None:
    from jinja2 import Environment, nodes

    from gradewell._prompts.sandbox import template_errors

    with template_errors(origin, first_line):
        found = list(Environment().parse(body).find_all(nodes.Node))
    for node in found:
        is_allowed = type(node).__name__ in _NODES
        if isinstance(node, nodes.Test):
            is_allowed = node.name in _TESTS
        if isinstance(node, nodes.Filter):  # a chain of them can double a text each time
            has_arguments = node.args or node.dyn_args or node.dyn_kwargs  # as an indent is
            is_plain = not has_arguments if node.name == "tojson" else node.name in _FILTERS
            chain = [each.name for each in (node, *node.find_all(nodes.Filter))]
            is_allowed = is_plain and (len(chain) == 1 or chain == ["fence", "words_not_in"])
        if not is_allowed:
            raise InputError(
                f"{origin}, line {first_line + (node.lineno or 1) - 1}: a shared prompt can only "
                f"print values, use if, and apply one of these filters: {', '.join(_FILTERS)}."
            )
    if sum(isinstance(node, nodes.Name) for node in found) > _MOST_VALUES:
        raise InputError(f"{origin} uses more than {_MOST_VALUES} values. Use fewer.")
