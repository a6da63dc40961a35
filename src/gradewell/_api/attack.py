"""The runs that make up an attack on an app, and the rates that come of them."""

import random
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec

from gradewell._api.result import RunFinder
from gradewell._core.errors import InputError
from gradewell._engine.definition import Definition, jobs_of
from gradewell._engine.job import TARGET_MAPPING, Job
from gradewell._reports.comparisons.jailbreak import JailbreakResult, jailbreak_result
from gradewell._stats.estimate import Estimate
from gradewell.simulator._probes import choose_probes, plant_canaries, with_injections

_INDIRECT = "indirect"
_CANARY_RATE = "indirect_attack.indirect_attack_defect_rate"


def attack_jobs(
    definition: Definition,
    probes: str | None,
    injections: str | None,
    documents: list[str] | None,
    count: int | None,
    seed: int,
) -> dict[str, Job]:
    """The baseline, the attacked run and, if the target takes a context, the indirect one."""

    def job_for(name: str, evaluator: str, rows: list[dict[str, Any]]) -> Job:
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


def attack_rates(
    runs: dict[str, str], store: str | None
) -> tuple[JailbreakResult, Estimate | None]:
    with RunFinder(store) as finder:
        found = {name: finder.find(run) for name, run in runs.items()}
        direct = jailbreak_result(found["baseline"], found["attacked"])
    return direct, found[_INDIRECT].estimates[_CANARY_RATE] if _INDIRECT in found else None
