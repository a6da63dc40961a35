"""gradewell resume"""

from typing import Annotated

import typer

from gradewell._cli.console import (
    ActorsOption,
    ConcurrencyOption,
    ExecutorOption,
    Exit,
    JsonOption,
    MaxCostOption,
    NoCacheOption,
    OutputOption,
    RunArgument,
    StoreOption,
    TimeoutOption,
    TokenBudgetOption,
    command,
)
from gradewell._cli.execution import Presentation, carry_out


@command(
    "gradewell resume latest",
    "gradewell resume 3fa9 --retry-errors",
    "gradewell resume support-bot --max-cost 20",
)
def resume(
    run: RunArgument = "latest",
    retry_errors: Annotated[
        bool, typer.Option("--retry-errors", help="Also run the steps that failed again.")
    ] = False,
    output: OutputOption = None,
    concurrency: ConcurrencyOption = None,
    timeout: TimeoutOption = None,
    max_cost: MaxCostOption = None,
    token_budget: TokenBudgetOption = None,
    no_cache: NoCacheOption = False,
    executor: ExecutorOption = None,
    actors: ActorsOption = None,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> Exit:
    """Finish a run that stopped. Nothing that it stored is asked for again.

    It keeps its limits unless you give others. A cap counts what the run has spent already.
    """
    from gradewell._core.spec import Limits
    from gradewell._engine.job import Job

    limits = Limits(concurrency, timeout, not no_cache, max_cost, token_budget, executor, actors)
    job = Job(data=None, evaluators={}, limits=limits, resume=run, retry_errors=retry_errors)
    return carry_out([job], output or [], Presentation(store, as_json))
