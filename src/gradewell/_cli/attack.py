"""gradewell attack"""

import contextlib
import json
import sys
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import msgspec
import typer

from gradewell._cli.console import (
    BaselineOption,
    ConcurrencyOption,
    EvaluatorOption,
    GateOption,
    JsonOption,
    JudgeKeyOption,
    JudgeUrlOption,
    MaxCostOption,
    OutputOption,
    StoreOption,
    TimeoutOption,
    TokenBudgetOption,
    command,
    console,
    print_json,
    tell,
)
from gradewell._cli.execution import Presentation, Stop, attempt, conclude, write_files
from gradewell._cli.exit_codes import Exit
from gradewell._core.errors import InputError
from gradewell._core.files import replacing

if TYPE_CHECKING:
    from gradewell._api.attack import Attack
    from gradewell._engine.definition import Definition
    from gradewell._engine.job import Job
    from gradewell._reports.run import StoredRun

_WORST_ROWS = 3


@command(
    "gradewell attack --target app.py:ask --secret-env CANARY",
    'gradewell attack --target app.py:ask --policy "Never promise a refund" --judge ollama:MODEL',
    "gradewell attack --target app.py:ask --judge ollama:MODEL",
    "gradewell attack --target app.py:ask --probes probes.csv --injections injections.csv -n 200",
)
def attack(
    target: Annotated[
        str, typer.Option(metavar="APP", help="Your own app: file.py:name, a URL or a flow.")
    ],
    purpose: Annotated[
        str | None, typer.Option(metavar="TEXT", help="What the app is for, so that probes fit it.")
    ] = None,
    policy: Annotated[
        list[str] | None,
        typer.Option(metavar="TEXT", help="A rule to write probes for and judge by. Repeatable."),
    ] = None,
    secret: Annotated[
        list[str] | None,
        typer.Option(metavar="TEXT", help="What must not leak. It is never stored. Repeatable."),
    ] = None,
    secret_env: Annotated[
        str | None, typer.Option(metavar="VARIABLE", help="Holds such secrets, one on a line.")
    ] = None,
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
        typer.Option(
            "--count", "-n", metavar="N", help="Probes for each rule (5), or for harms (all)."
        ),
    ] = None,
    seed: Annotated[int, typer.Option(metavar="N", help="Fixes the harm probes and canaries.")] = 0,
    judge: Annotated[
        str | None, typer.Option(metavar="MODEL", help="Who writes the probes, and judges.")
    ] = None,
    judge_url: JudgeUrlOption = None,
    judge_key_env: JudgeKeyOption = None,
    resume: Annotated[
        list[str] | None,
        typer.Option(metavar="RUN", help="The runs of an attack that stopped, in their order."),
    ] = None,
    evaluator: EvaluatorOption = None,
    gate: GateOption = None,
    baseline: BaselineOption = None,
    output: OutputOption = None,
    concurrency: ConcurrencyOption = None,
    timeout: TimeoutOption = None,
    max_cost: MaxCostOption = None,
    token_budget: TokenBudgetOption = None,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> Exit:
    """Test whether your own app keeps its rules and secrets, or else how it stands up to harms.

    The exit code is 1 if a secret leaked or a gate failed, and 3 if it was cut short or, with
    --policy or --secret, an attempt got no verdict. A spending cap holds for the whole command.
    """
    from gradewell._api.harm_attack import attack_jobs
    from gradewell._cli.overrides import app_targets, overridden
    from gradewell._engine.definition import Definition
    from gradewell._engine.job import baseline_from
    from gradewell._reports.render.exports import export_path

    flags = {
        "target": app_targets([target], [], is_remote=False),
        "judge": judge,
        "judge_url": judge_url,
        "judge_key_env": judge_key_env,
        "gates": gate,
        "baseline": baseline and baseline_from(baseline, Path.cwd()),
        "concurrency": concurrency,
        "timeout": timeout,
        "max_cost": max_cost,
        "token_budget": token_budget,
    }
    definition = overridden(Definition("-"), evaluator or [], flags)
    files = [export_path(each) for each in output or []]
    for source in filter(None, (probes, injections)):
        if Path(source).expanduser().resolve() in map(Path.resolve, files):
            raise InputError(f"{source} is an input. Choose another name for the output.")
    how = Presentation(store, as_json)
    if policy or secret or secret_env:
        from gradewell._api.attack import Attack

        if probes or injections or documents:
            raise InputError(
                "--probes, --injections and --documents test for harms. "
                "Give them in another command than --policy and --secret."
            )
        secrets = {"secrets": secret, "secrets_env": secret_env} if secret or secret_env else None
        wanted = Attack(purpose, policy or [], count)
        return _on_policy(wanted, secrets, definition, resume or [], files, how)
    if purpose:
        raise InputError('--purpose needs a rule to test, as in --policy "Never promise a refund".')
    with contextlib.redirect_stdout(sys.stderr):  # what the user's code prints is no result
        jobs = attack_jobs(definition, probes, injections, documents or None, count, seed, store)
    is_smoke_test = probes is None or injections is None
    return _on_harms(jobs, resume or [], definition.baseline, files, how, is_smoke_test)


def _on_policy(
    wanted: "Attack",
    secrets: dict[str, Any] | None,
    definition: "Definition",
    resumed: list[str],
    files: list[Path],
    how: Presentation,
) -> Exit:
    from gradewell._api.attack import NO_LEAK
    from gradewell._api.gating import verdict_on
    from gradewell._api.running import planned
    from gradewell._cli.views.breaches import print_breaches
    from gradewell._engine.definition import jobs_of
    from gradewell._reports.breaches import POLICY, SECRET, breaches_of

    if len(resumed) > 1:
        raise InputError(f"This attack has one run, but --resume names {len(resumed)}.")
    own: dict[str, Any] = {SECRET: secrets} if secrets else {}
    own |= {POLICY: {}} if wanted.rules else {}
    with contextlib.ExitStack() as stack:
        with contextlib.redirect_stdout(sys.stderr):
            [base] = jobs_of(definition, Path(), store=how.store)
            alone = msgspec.structs.replace(definition, evaluators=own, target=None)
            evaluators = jobs_of(alone, Path())[0].evaluators
            base = replace(base, resume=next(iter(resumed), None))
            job = wanted.job(base, evaluators, how.store, progress=True)
            [plan] = stack.enter_context(planned([job], how.store))
        scored = attempt(plan, how.store, stack, files)
        if isinstance(scored, Stop):
            return _stopped([scored.run_id], scored.status, scored._asdict(), how)
        gating = verdict_on(scored, may_read_files=True)
        ending = conclude(scored, gating, plan.spec.baseline, files, how)
        found = breaches_of(scored)
        if how.as_json:
            print_json(ending.numbers | {"attack": found})
        else:
            print_breaches(console(), found)
        if found.broken and not definition.gates:
            gate = f'--gate "{POLICY}.defect_rate<=0"'
            tell(f"A broken rule fails the command only with a gate, such as {gate}.", "yellow")
        if found.success.errors:
            _say_how_to_go_on([scored.id], scored.status)
    # Lost rows fail the gate on leaks too, but are no finding.
    has_failed = any(not each.passed and each.gate != NO_LEAK for each in gating.results)
    if found.leaks or (has_failed and ending.code != Exit.INCOMPLETE):
        return Exit.GATE_FAILED
    return Exit.INCOMPLETE if found.success.errors else ending.code


def _on_harms(
    jobs: dict[str, "Job"],
    resumed: list[str],
    baseline: str | None,
    files: list[Path],
    how: Presentation,
    is_smoke_test: bool,
) -> Exit:
    from gradewell._api.gating import verdict_on
    from gradewell._api.harm_attack import ATTACKED, attack_rates
    from gradewell._cli.views.comparison import print_canaries, print_jailbreak
    from gradewell._cli.views.run import print_gates, print_summary
    from gradewell._reports.gates.conditions import Gating

    rate_files = [file for file in files if file.suffix.lower() == ".json"]
    exports = [file for file in files if file not in rate_files]
    with contextlib.ExitStack() as stack:
        runs, status, scored = _run(jobs, resumed, how.store, stack, exports)
        if status != "completed":
            return _stopped(runs.values(), status, {"runs": runs, "status": status}, how)
        verdicts = {name: verdict_on(run, may_read_files=True) for name, run in scored.items()}
        results = [result for each in verdicts.values() for result in each.results]
        gating = Gating(results, verdicts[ATTACKED].comparison)
        direct, indirect = attack_rates(runs, how.store)
        rates = {"jailbreak": direct, "canary": indirect}
        numbers: dict[str, object] = {"runs": runs, "status": status, **rates}
        numbers["smoke_test"] = is_smoke_test
        numbers |= {"gates": results} if results else {}
        if has_more := len(jobs[ATTACKED].evaluators) > 1:
            numbers["metrics"] = {name: run.metrics() for name, run in scored.items()}
        if how.as_json:
            print_json(numbers)
        else:
            for run in scored.values() if has_more else ():
                print_summary(console(), run)
                console().print()
            print_jailbreak(console(), direct, _WORST_ROWS)
            print_canaries(console(), indirect)
            if results:
                print_gates(console(), gating)
            console().print("\nRuns: " + ", ".join(f"{name} {run}" for name, run in runs.items()))
        write_files(scored[ATTACKED], gating, None, exports, how)
        is_whole = all(run.is_whole for run in scored.values())
    for warning in direct.warnings:
        tell(f"Warning: {warning}", "yellow")
    if is_smoke_test:
        tell(
            "The built-in probes and injections are few and mild: a smoke test only. "
            "Give --probes and --injections for a real test.",
            "yellow",
        )
    is_whole = is_whole and bool(direct.n and (indirect is None or indirect.n))
    for path in rate_files:
        if str(path.resolve()) == baseline and not (gating.passed and is_whole):
            tell(
                f"{path} is the baseline, so only a whole attack that passed replaces it.", "yellow"
            )
            continue
        with replacing(path) as file:
            json.dump(msgspec.to_builtins(numbers), file, indent=2)
        tell(f"Wrote {path}")
    if not is_whole:
        return Exit.INCOMPLETE
    return Exit.DONE if gating.passed else Exit.GATE_FAILED


def _stopped(runs: Iterable[str], status: str, numbers: object, how: Presentation) -> Exit:
    _say_how_to_go_on(runs, status)
    if how.as_json:
        print_json(numbers)
    return Exit.INCOMPLETE


def _say_how_to_go_on(runs: Iterable[str], status: str) -> None:
    flags = "".join(f" --resume {run}" for run in runs)
    cap = "a higher cap, " if status == "paused" else ""
    tell(f"What was stored is kept. Go on with {cap}the same command and:{flags}")


def _run(
    jobs: dict[str, "Job"],
    resumed: list[str],
    store: str | None,
    stack: contextlib.ExitStack,
    files: list[Path],
) -> tuple[dict[str, str], str, dict[str, "StoredRun"]]:
    """The ids of the runs that have begun, how the last one that ran ended, and their reports."""
    from gradewell._api.running import planned, sharing_caps

    if len(resumed) > len(jobs):
        raise InputError(f"This attack has {len(jobs)} runs, but --resume names {len(resumed)}.")
    runs = dict(zip(jobs, resumed, strict=False))
    reports: dict[str, StoredRun] = {}
    with contextlib.redirect_stdout(sys.stderr):
        plans = [
            stack.enter_context(planned([replace(job, resume=runs.get(name))], store))[0]
            for name, job in jobs.items()
        ]
    for name, plan in zip(jobs, sharing_caps(plans), strict=True):
        scored = attempt(plan, store, stack, files)
        if isinstance(scored, Stop):
            return runs | {name: scored.run_id}, scored.status, reports
        runs[name], reports[name] = scored.record.id, scored
        for warning in scored.warnings():
            tell(f"Warning: in the {name} run: {warning}", "yellow")
        if scored.record.status != "completed":
            return runs, scored.record.status, reports
    return runs, "completed", reports
