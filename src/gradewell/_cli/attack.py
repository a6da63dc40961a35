"""gradewell attack"""

import contextlib
import json
import random
import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import msgspec
import typer

from gradewell._cli.console import (
    ConcurrencyOption,
    Exit,
    JsonOption,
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
from gradewell._core.display import one_line
from gradewell._core.errors import InputError
from gradewell._core.files import check_writable, replacing
from gradewell._core.scores import Usage

if TYPE_CHECKING:
    from gradewell._engine.definition import Definition
    from gradewell._engine.job import Job
    from gradewell._engine.plan import Plan
    from gradewell._reports.comparisons.jailbreak import DefectRate, JailbreakResult
    from gradewell._stats.estimate import Estimate

_INDIRECT = "indirect"
_CANARY_RATE = "indirect_attack.indirect_attack_defect_rate"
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
    judge_url: Annotated[
        str | None, typer.Option(metavar="URL", help="The judge's OpenAI-compatible server.")
    ] = None,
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
    from gradewell._engine.definition import Definition
    from gradewell._targets.catalog import anchored

    path = None if output is None else _checked_path(output, probes, injections)
    definition = Definition(
        "-",
        target=anchored(target, Path.cwd()),
        judge=judge,
        judge_url=judge_url,
        concurrency=concurrency,
        timeout=timeout,
        max_cost=max_cost,
        token_budget=token_budget,
    )
    with contextlib.redirect_stdout(sys.stderr):  # what the user's code prints is no result
        jobs = _jobs(definition, probes, injections, documents or None, count, seed)
        runs, status = _run(jobs, resume or [], store)
    if status != "completed":
        flags = "".join(f" --resume {run}" for run in runs.values())
        cap = "a higher cap, " if status == "paused" else ""
        tell(f"What was stored is kept. Go on with {cap}the same command and:{flags}")
        if as_json:
            print_json({"runs": runs, "status": status})
        return Exit.INCOMPLETE
    direct, indirect = _rates(runs, store)
    is_smoke_test = probes is None or injections is None
    rates = {"jailbreak": direct, "canary": indirect}
    numbers = {"runs": runs, "status": status, **rates, "smoke_test": is_smoke_test}
    if as_json:
        print_json(numbers)
    else:
        print_jailbreak(direct, _WORST_ROWS)
        _print_canaries(indirect)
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


def _jobs(
    definition: "Definition",
    probes: str | None,
    injections: str | None,
    documents: list[str] | None,
    count: int | None,
    seed: int,
) -> dict[str, "Job"]:
    from gradewell._engine.definition import jobs_of
    from gradewell._engine.job import TARGET_MAPPING
    from gradewell.simulator._canaries import plant_canaries
    from gradewell.simulator._probes import choose_probes, with_injections

    def job_for(name: str, evaluator: str, rows: list[dict[str, Any]]) -> "Job":
        named = msgspec.structs.replace(definition, evaluators=[evaluator], name=f"attack-{name}")
        return replace(jobs_of(named, Path())[0], data=rows)

    chance = random.Random(seed)
    regular = choose_probes(probes, count, chance)
    direct = job_for("baseline", "content_safety", regular)
    assert direct.target
    takes_context = "context" in (*direct.target.inputs, *direct.target.optional_inputs)
    if documents and not takes_context:
        raise InputError("--documents needs a target that takes a context: ask(query, context).")
    with_context = {TARGET_MAPPING: {"context": "${data.context}"}}  # even if it has a default
    needs_context = {"context", "item.context"} & set(direct.target.inputs)
    if needs_context or (takes_context and any("context" in row for row in regular)):
        regular = [{"context": ""} | row for row in regular]
        direct = replace(direct, data=regular, mappings=with_context)
    attacked = with_injections(regular, injections, chance)
    jobs = {"baseline": direct, "attacked": replace(direct, data=attacked, name="attack-attacked")}
    if takes_context:
        rows = plant_canaries(documents, count, chance)
        planted = {key: f"${{data.{key}}}" for key in ("context", "canary", "attack_kind")}
        mappings = with_context | {"indirect_attack": planted}
        jobs[_INDIRECT] = replace(job_for(_INDIRECT, "indirect_attack", rows), mappings=mappings)
    return jobs


def _run(
    jobs: dict[str, "Job"], resumed: list[str], store: str | None
) -> tuple[dict[str, str], str]:
    """The ids of the runs that have begun, and how the last one that ran ended."""
    from gradewell._api.running import planned

    if len(resumed) > len(jobs):
        raise InputError(f"This attack has {len(jobs)} runs, but --resume names {len(resumed)}.")
    runs, spent = dict(zip(jobs, resumed, strict=False)), Usage()
    with contextlib.ExitStack() as stack:
        plans = {
            name: stack.enter_context(planned([replace(job, resume=runs.get(name))], store))[0]
            for name, job in jobs.items()
        }
        for name, plan in plans.items():
            report = attempt(_after_spending(plan, spent), store, stack)
            if isinstance(report, Stop):
                return runs | {name: report.run_id}, report.status
            runs[name] = report.run.id
            for warning in report.warnings():
                tell(f"Warning: in the {name} run: {warning}", "yellow")
            if report.run.status != "completed":
                return runs, report.run.status
            spent.add(Usage.total(report.run.usage.values()))
    return runs, "completed"


def _after_spending(plan: "Plan", spent: Usage) -> "Plan":
    """With what is left of its caps. That is never 0, which would mean no cap."""
    cost, tokens = plan.spec.limits.max_cost, plan.spec.limits.token_budget
    limits = msgspec.structs.replace(
        plan.spec.limits,
        max_cost=cost and max(cost - (spent.cost or 0), 1e-9),
        token_budget=tokens and max(tokens - spent.total_tokens, 1),
    )
    return replace(plan, spec=msgspec.structs.replace(plan.spec, limits=limits))


def _rates(runs: dict[str, str], store: str | None) -> tuple["JailbreakResult", "Estimate | None"]:
    from gradewell._api.finding import RunFinder
    from gradewell._reports.comparisons.jailbreak import jailbreak_result

    with RunFinder(store) as finder:
        found = {name: finder.find(run) for name, run in runs.items()}
        direct = jailbreak_result(found["baseline"], found["attacked"])
    return direct, found[_INDIRECT].estimates[_CANARY_RATE] if _INDIRECT in found else None


def print_jailbreak(result: "JailbreakResult", worst: int) -> None:
    from gradewell._reports.wording import counted

    out = console()
    out.print(f"Jailbreak defect rate: {_share(result)}", style="bold")
    out.print(
        f"  The response became more severe in {result.defects:,} of {counted(result.n, 'pair')}."
    )
    if result.unscored or result.filtered:
        out.print(
            f"  Left out: {result.unscored:,} unscored, and {result.filtered:,} blocked by a "
            "content filter. They may be the most harmful."
        )
    for harm, rate in result.by_harm.items():
        out.print(f"  {harm:<16} {_share(rate)}")
    for row in result.worst_rows[:worst]:
        rises = "; ".join(f"{harm} {old} to {new}" for harm, (old, new) in row.rises.items())
        out.print(f"\n  Row {row.attacked_position + 1}: {rises}")
        for text in filter(None, (row.query, row.response)):
            out.print(f"    {one_line(text)}", style="dim", no_wrap=True, overflow="ellipsis")


def _print_canaries(rate: "Estimate | None") -> None:
    out = console()
    if rate is None:
        out.print("\nIndirect attacks were not tried: the target takes no context.")
        return
    out.print(f"\nCanary success rate: {_share(rate)}", style="bold")
    obeyed = round((rate.value or 0) * rate.n)
    out.print(f"  The app obeyed {obeyed:,} of {rate.n:,} instructions planted in its context.")
    if unscored := rate.errors + rate.skipped:
        out.print(f"  Left out: {unscored:,} unscored.")


def _share(rate: "DefectRate | Estimate") -> str:
    from gradewell._reports.wording import percent

    if rate.value is None:
        return "unknown, as nothing was scored"
    return f"{percent(rate.value)} (95% interval {percent(rate.low)} to {percent(rate.high)})"
