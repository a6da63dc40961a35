"""python: the user's grade(sample, item), run in child processes. This is not a sandbox."""

import ast
import symtable
from typing import Annotated

from msgspec import Meta

from gradewell._core.errors import InputError, RowError
from gradewell._core.scores import Score
from gradewell._core.values import Fields
from gradewell._evaluators.graders.python_child import FILE_NAME
from gradewell._evaluators.graders.python_pool import Pool
from gradewell._evaluators.graders.rule import Rule, Spec, blaming, grader_metric
from gradewell._models.connection import Connect
from gradewell._models.scope import current_scope

_MOST_BYTES = 256 * 1024
_CURE = "Write def grade(sample, item), returning a number."


class PythonSpec(Spec, kw_only=True):
    source: str
    pass_threshold: float | None = None
    image_tag: str | None = None  # names one of OpenAI's containers, so it has no effect here
    timeout: Annotated[float, Meta(gt=0, le=86_400)] = 120.0
    memory_mb: Annotated[int, Meta(ge=64, le=2**24)] = 2048


class Python(Rule):
    spec_type = PythonSpec
    spec: PythonSpec
    paths = ("item", "sample")

    def __init__(self, spec: PythonSpec, connect: Connect) -> None:
        with blaming("source"):
            _check(spec.source)
        self.spec = spec
        self.metric = grader_metric(None, None, spec.pass_threshold)
        self._pool = Pool(spec.source, spec.memory_mb)

    async def score(self, row: Fields) -> Score:
        scope = current_scope()
        if scope.rehearse:
            raise RowError("input", "this is a dry run")
        sample, item = row["sample"], row["item"]
        if sample:  # where code written for Foundry looks for it
            item = {**item, "sample": sample}
        timeout = min(self.spec.timeout, scope.timeout)
        return self.metric.score(await self._pool.grade(sample, item, timeout))


def _check(source: str) -> None:
    """Refuse what can be seen to be wrong without running any of it."""
    if len(source.encode("utf-8", "replace")) > _MOST_BYTES:
        raise InputError(f"it is larger than {_MOST_BYTES // 1024} kB. Import a module instead.")
    try:
        tree = ast.parse(source, FILE_NAME)
        compile(tree, FILE_NAME, "exec", dont_inherit=True)
        symbols = symtable.symtable(source, FILE_NAME, "exec").get_symbols()
    except SyntaxError as error:
        raise InputError(f"line {error.lineno or 1}: {error.msg}.") from None
    except (ValueError, RecursionError, MemoryError) as error:
        raise InputError(f"it cannot be compiled ({type(error).__name__}).") from None
    if not any(s.get_name() == "grade" and (s.is_assigned() or s.is_imported()) for s in symbols):
        raise InputError(f"it defines no grade(). {_CURE}")
    for node in tree.body:
        match node:
            case ast.AsyncFunctionDef(name="grade", decorator_list=[]):
                raise InputError(f"grade() is async. {_CURE}")
            case ast.FunctionDef(name="grade", decorator_list=[]) if not _takes_two(node.args):
                raise InputError(f"grade() must take two arguments. {_CURE}")


def _takes_two(arguments: ast.arguments) -> bool:
    count = len(arguments.posonlyargs) + len(arguments.args)
    return count - len(arguments.defaults) <= 2 and (count >= 2 or arguments.vararg is not None)
