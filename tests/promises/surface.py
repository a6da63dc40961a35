"""Lists all that a program may depend on. To record an addition:

python tests/promises/surface.py > tests/promises/surface.txt
"""

import dataclasses
import enum
import importlib
import inspect

import typer
from fastapi.routing import iter_route_contexts

from gradewell._cli.commands import app
from gradewell._core.settings import ConnectionOptions
from gradewell._core.step import Step
from gradewell._engine.definition import Definition
from gradewell._evaluators.catalog import keywords
from gradewell._evaluators.listing import listing_of
from gradewell._server import portal
from gradewell._server.app import create_app
from gradewell._server.context import Context
from gradewell._server.evals import PREFIXES

MODULES = ("gradewell", "gradewell.simulator", "gradewell.testing")


def surface():
    return [*python_names(), *evaluators(), *files(), *commands(), *routes(), *pages()]


def python_names():
    for module in map(importlib.import_module, MODULES):
        for name in sorted(module.__all__):
            yield from described(f"{module.__name__}.{name}", getattr(module, name))


def described(name, value):
    if not inspect.isclass(value):
        yield name + (signature(value) if callable(value) else "")
    elif issubclass(value, enum.Enum):
        yield from (f"{name}.{member.name} = {member.value!r}" for member in value)
    elif issubclass(value, BaseException):
        yield f"{name} is a {', '.join(base.__name__ for base in value.__bases__)}"
    elif issubclass(value, Step):  # its other members are the engine's
        yield name + signature(value)
    elif hasattr(value, "__required_keys__"):
        yield f"{name} has keys {', '.join(value.__annotations__)}"
    else:
        yield from members(name, value)


def members(name, cls):
    yield name + (" is a dict" if issubclass(cls, dict) else signature(cls))
    own = [base for base in cls.__mro__ if base.__module__.startswith("gradewell.")]
    fields = [*getattr(cls, "__struct_fields__", ())]
    if dataclasses.is_dataclass(cls):
        fields += [each.name for each in dataclasses.fields(cls)]
    found = {key for base in own for key in (*vars(base), *inspect.get_annotations(base))}
    for key in sorted(found - set(fields)):
        member = getattr(cls, key, None)
        if key == "__call__" or not key.startswith("_"):
            yield f"{name}.{key}" + (signature(member) if inspect.isroutine(member) else "")


def signature(function):
    """Without annotations, whose text depends on the version of Python."""
    parameters = inspect.signature(function).parameters.values()
    public = (each for each in parameters if each.name != "self" and each.name[0] != "_")
    return str(inspect.Signature([each.replace(annotation=each.empty) for each in public]))


def evaluators():
    for each in map(listing_of, sorted(keywords())):
        inputs = [*each.inputs, *(f"[{name}]" for name in each.optional_inputs)]
        inputs += ["| conversation"] * each.takes_conversation
        yield f"evaluator {each.name}: {' '.join(inputs)} -> {' '.join(each.scales)}"


def files():
    yield from (f"eval.yaml: {key}" for key in Definition.__struct_fields__)
    yield from (f"gradewell.toml connection: {key}" for key in ConnectionOptions.__struct_fields__)


def commands(command=None, name="gradewell"):
    command = command or typer.main.get_command(app)
    yield f"$ {name}"
    for each in command.params:
        if not getattr(each, "hidden", False):
            spelled = " ".join(each.opts + each.secondary_opts)
            yield f"$ {name} {spelled if spelled.startswith('-') else spelled.upper()}"
    for key, subcommand in sorted(getattr(command, "commands", {}).items()):
        yield from commands(subcommand, f"{name} {key}")


def routes():
    yield f"Evals API prefixes: {' '.join(PREFIXES)}"
    for path, methods in sorted(create_app(Context(None, None)).openapi()["paths"].items()):
        for method, operation in sorted(methods.items()):
            asked = [each for each in operation.get("parameters", ()) if each["in"] == "query"]
            names = [each["name"] if each["required"] else f"[{each['name']}]" for each in asked]
            yield " ".join([method.upper(), path, *names])


def pages():
    """People keep links to them. Their forms are private."""
    found = iter_route_contexts(portal.router.routes)
    yield from sorted(f"page {route.path}" for route in found if "GET" in route.methods)


if __name__ == "__main__":
    print(*surface(), sep="\n")
