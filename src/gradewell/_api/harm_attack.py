"""The runs that probe an app for harms and planted instructions, and their rates."""

import random
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec

from gradewell._api.result import RunFinder
from gradewell._core.errors import InputError
from gradewell._engine.definition import Definition, jobs_of
from gradewell._engine.job import TARGET_MAPPING, Job, is_file_reference
from gradewell._reports.comparisons.jailbreak import JailbreakResult, jailbreak_result
from gradewell._stats.estimate import Estimate
from gradewell.simulator._probes import choose_probes, plant_canaries, with_injections

ATTACKED, _INDIRECT = "attacked", "indirect"
_CANARY_RATE = "indirect_attack.indirect_attack_defect_rate"


def attack_jobs(
    definition: Definition,
    probes: str | None,
    injections: str | None,
    documents: list[str] | None,
    count: int | None,
    seed: int,
    store: str | None,
) -> dict[str, Job]:
    """The baseline, the attacked run and, if the target takes a context, the indirect one.

    The definition's baseline and gates are the attacked run's, but for gates on `indirect_attack`.
    """

    def job_for(name: str, evaluator: str, rows: list[dict[str, Any]]) -> Job:
        entries = {evaluator: {"use": evaluator}} | definition.entries()
        named = msgspec.structs.replace(definition, evaluators=entries, name=f"attack-{name}")
        return replace(jobs_of(named, Path(), store=store)[0], data=rows, gates=[], baseline=None)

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
    on_canaries = [gate for gate in definition.gates if "indirect_attack" in gate]
    if on_canaries and not takes_context:
        raise InputError(f'The gate "{on_canaries[0]}" needs a target that takes a context.')
    jobs = {
        "baseline": direct,
        ATTACKED: replace(
            direct,
            data=attacked,
            name="attack-attacked",
            gates=[gate for gate in definition.gates if gate not in on_canaries],
            baseline=definition.baseline and _attacked_run_in(definition.baseline),
        ),
    }
    if takes_context:
        rows = plant_canaries(documents, count, chance)
        planted = {key: f"${{data.{key}}}" for key in ("context", "canary", "attack_kind")}
        mappings = with_context | {"indirect_attack": planted}
        indirect = job_for(_INDIRECT, "indirect_attack", rows)
        jobs[_INDIRECT] = replace(indirect, mappings=mappings, gates=on_canaries)
    return jobs


def _attacked_run_in(baseline: str) -> str:
    """An attack's own .json has no rows, but names its runs. Any other baseline stays as it is."""
    if is_file_reference(baseline):
        with suppress(OSError, msgspec.DecodeError, KeyError, TypeError):
            return str(msgspec.json.decode(Path(baseline).read_bytes())["runs"][ATTACKED])
    return baseline


def attack_rates(
    runs: dict[str, str], store: str | None
) -> tuple[JailbreakResult, Estimate | None]:
    with RunFinder(store) as finder:
        found = {name: finder.find(run) for name, run in runs.items()}
        direct = jailbreak_result(found["baseline"], found["attacked"])
    return direct, found[_INDIRECT].estimates[_CANARY_RATE] if _INDIRECT in found else None
