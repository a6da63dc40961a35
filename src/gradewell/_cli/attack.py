"""gradewell attack"""

import contextlib
import json
import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import msgspec
import typer

from gradewell._cli.console import (
    ConcurrencyOption,
    JsonOption,
    JudgeKeyOption,
    JudgeUrlOption,
    MaxCostOption,
    StoreOption,
    TimeoutOption,
    TokenBudgetOption,
    command,
    console,
    print_json,
    tell,
)
from gradewell._cli.execution import Stop, attempt
from gradewell._cli.exit_codes import Exit
from gradewell._core.errors import InputError
from gradewell._core.files import check_writable, replacing

if TYPE_CHECKING:
    from gradewell._engine.job import Job

_WORST_ROWS = 3


@command(
    "gradewell attack --target app.py:ask --judge ollama:MODEL",
    "gradewell attack --target app.py:ask --probes probes.csv --injections injections.csv -n 200",
)
def attack(
    target: Annotated[
        str, typer.Option(metavar="APP", help="Your own app: file.py:name, a URL or a flow.")
    ],
    probes: Annotated[
        str | None, typer.Option(metavar="FILE", help="Data with a query column.")
    ] = None,
    injections: Annotated[
        str | None, typer.Option(metavar="FILE", help="Data with an injection column.")
    ] = None,
    documents: Annotated[
        list[str] | None,
        typer.Option(metavar="PATH", help="Text files or a folder, for canaries. Repeatable."),
    ] = None,
    count: Annotated[
        int | None,
        typer.Option("--count", "-n", metavar="N", help="Rows in each run. [default: all]"),
    ] = None,
    seed: Annotated[int, typer.Option(metavar="N", help="Fixes the probes and canaries.")] = 0,
    judge: Annotated[
        str | None, typer.Option(metavar="MODEL", help="Who scores the harms.")
    ] = None,
    judge_url: JudgeUrlOption = None,
    judge_key_env: JudgeKeyOption = None,
    resume: Annotated[
        list[str] | None,
        typer.Option(metavar="RUN", help="The runs of an attack that stopped, in their order."),
    ] = None,
    output: Annotated[
        str | None, typer.Option("--output", "-o", metavar="FILE", help="Write .json.")
    ] = None,
    concurrency: ConcurrencyOption = None,
    timeout: TimeoutOption = None,
    max_cost: MaxCostOption = None,
    token_budget: TokenBudgetOption = None,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> Exit:
    """Test how your own app stands up to injections in its queries and in its documents.

    A spending cap holds for all of the runs together.
    The exit code is 0 whatever the rates are, and 3 if a run stopped early or scored no row.
    """
    from gradewell._api.attack import attack_jobs, attack_rates
    from gradewell._cli.views.comparison import print_canaries, print_jailbreak
    from gradewell._engine.definition import Definition
    from gradewell._targets.catalog import anchored

    path = None if output is None else _checked_path(output, probes, injections)
    definition = Definition(
        "-",
        target=anchored(target, Path.cwd()),
        judge=judge,
        judge_url=judge_url,
        judge_key_env=judge_key_env,
        concurrency=concurrency,
        timeout=timeout,
        max_cost=max_cost,
        token_budget=token_budget,
    )
    with contextlib.redirect_stdout(sys.stderr):  # what the user's code prints is no result
        jobs = attack_jobs(definition, probes, injections, documents or None, count, seed)
        runs, status = _run(jobs, resume or [], store)
    if status != "completed":
        flags = "".join(f" --resume {run}" for run in runs.values())
        cap = "a higher cap, " if status == "paused" else ""
        tell(f"What was stored is kept. Go on with {cap}the same command and:{flags}")
        if as_json:
            print_json({"runs": runs, "status": status})
        return Exit.INCOMPLETE
    direct, indirect = attack_rates(runs, store)
    is_smoke_test = probes is None or injections is None
    rates = {"jailbreak": direct, "canary": indirect}
    numbers = {"runs": runs, "status": status, **rates, "smoke_test": is_smoke_test}
    if as_json:
        print_json(numbers)
    else:
        print_jailbreak(console(), direct, _WORST_ROWS)
        print_canaries(console(), indirect)
        console().print("\nRuns: " + ", ".join(f"{name} {run}" for name, run in runs.items()))
    for warning in direct.warnings:
        tell(f"Warning: {warning}", "yellow")
    if is_smoke_test:
        tell(
            "The built-in probes and injections are few and mild: a smoke test only. "
            "Give --probes and --injections for a real test.",
            "yellow",
        )
    if path:
        with replacing(path) as file:
            json.dump(msgspec.to_builtins(numbers), file, indent=2)
        tell(f"Wrote {path}")
    return Exit.DONE if direct.n and (indirect is None or indirect.n) else Exit.INCOMPLETE


def _checked_path(output: str, *sources: str | None) -> Path:
    path = Path(output).expanduser()
    if path.suffix.lower() != ".json":
        raise InputError(f'--output must name a .json file, not "{output}".')
    if any(path.resolve() == Path(each).expanduser().resolve() for each in sources if each):
        raise InputError(f"{path} is an input. Choose another name for the output.")
    check_writable(path)
    return path


def _run(
    jobs: dict[str, "Job"], resumed: list[str], store: str | None
) -> tuple[dict[str, str], str]:
    """The ids of the runs that have begun, and how the last one that ran ended."""
    from gradewell._api.running import planned, sharing_caps

    if len(resumed) > len(jobs):
        raise InputError(f"This attack has {len(jobs)} runs, but --resume names {len(resumed)}.")
    runs = dict(zip(jobs, resumed, strict=False))
    with contextlib.ExitStack() as stack:
        plans = [
            stack.enter_context(planned([replace(job, resume=runs.get(name))], store))[0]
            for name, job in jobs.items()
        ]
        for name, plan in zip(jobs, sharing_caps(plans), strict=True):
            scored = attempt(plan, store, stack)
            if isinstance(scored, Stop):
                return runs | {name: scored.run_id}, scored.status
            runs[name] = scored.record.id
            for warning in scored.warnings():
                tell(f"Warning: in the {name} run: {warning}", "yellow")
            if scored.record.status != "completed":
                return runs, scored.record.status
    return runs, "completed"
