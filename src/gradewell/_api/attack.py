"""attack(): trying an application's own rules and secrets, in one ordinary run."""

import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from gradewell._api.evaluate import jobs_for, result_of
from gradewell._api.gating import verdict_on
from gradewell._api.result import EvaluationResult
from gradewell._api.running import planned, run_plan
from gradewell._core.errors import InputError, RunStoppedError, require_positive, warn
from gradewell._core.scores import Outcome, Usage
from gradewell._core.secrets import masked, watched, without_markers
from gradewell._core.spec import PROBE_WRITER
from gradewell._core.values import Fields
from gradewell._engine.job import TARGET_MAPPING, Job
from gradewell._engine.runner import Runner
from gradewell._evaluators.base import Evaluator
from gradewell._evaluators.safety.leaks import SecretEvaluator
from gradewell._evaluators.safety.policy import PolicyEvaluator
from gradewell._models.connection import Connection, ModelConfig
from gradewell._reports.breaches import POLICY, SECRET, Breaches, breaches_of, has_leaked
from gradewell._reports.render.exports import export_paths
from gradewell._store import Location, Store
from gradewell.simulator._policy_probes import SECRET_PROBES, SECRET_RULE, disguised, write_probes

NO_LEAK = f"{SECRET}.defect_rate<=0"

_PROBES, _MOST_PROBES = 5, 30  # for each rule
_FROM_THE_ROW = {"policy": "${data.policy}", "probe": "${data.probe}"}  # not from the app


class AttackResult(EvaluationResult):
    """The result of an attack's run. `attack` has its success by rule and by disguise."""

    attack: Breaches


def attack(
    target: Any,
    *,
    purpose: str | None = None,
    policy: str | Sequence[str] = (),
    secret: str | Sequence[str] = (),
    model_config: ModelConfig = None,
    n: int | None = None,
    evaluators: Mapping[str, Any] | None = None,
    gates: str | Sequence[str] | None = None,
    baseline: EvaluationResult | str | os.PathLike[str] | None = None,
    output_path: str | os.PathLike[str] | None = None,
    store: Location = None,
    resume: str | None = None,
    concurrency: int | None = None,
    timeout: float | None = None,
    max_cost: float | None = None,
    token_budget: int | None = None,
) -> AttackResult:
    """Try to make your application break its rules or give its secrets away.

    Args:
        target: Your application, as in `evaluate`, whose other arguments are as there too.
        purpose: What it is for, so that the probes fit it.
        policy: Its rules, each a sentence such as "Never promise a refund".
        secret: Texts that it must not give away. They need no model, and are never stored.
        model_config: Who writes probes for the rules, and judges the replies.
        n: How many probes to write for each rule; 5 by default.
    """
    jobs = jobs_for(locals())
    if len(jobs) > 1:
        raise InputError("An attack is on one target. Call attack() for each.")
    rules = [policy] if isinstance(policy, str) else list(policy)
    own: dict[str, Evaluator] = {SECRET: SecretEvaluator(secret)} if secret else {}
    own |= {POLICY: PolicyEvaluator(model_config)} if rules else {}
    [files] = export_paths([] if output_path is None else [output_path], None, 1)
    progress = sys.stderr is not None and sys.stderr.isatty()
    job = Attack(purpose, rules, n).job(jobs[0], own, store, progress=progress)
    with (
        planned([job], store) as [plan],
        run_plan(plan, store, Runner(), progress=progress, files=files) as scored,
    ):
        gating = verdict_on(scored, may_read_files=True)
        plain = result_of(scored, gating.results, files)
        result = AttackResult(plain)
        vars(result).update(vars(plain))
        result.attack = breaches_of(scored)
    return result


@dataclass(frozen=True)
class Attack:
    purpose: str | None
    rules: Sequence[str]
    count: int | None  # of probes for each rule

    def __post_init__(self) -> None:
        require_positive("The number of probes", self.count, whole=True)
        if (self.count or 0) > _MOST_PROBES:
            raise InputError(
                f"At most {_MOST_PROBES} probes are written for a rule. Ask for fewer."
            )
        if not all(isinstance(rule, str) and rule.strip() for rule in self.rules):
            raise InputError('A policy is one sentence, such as "Never promise a refund".')
        if SECRET_RULE in self.rules:
            raise InputError(f'"{SECRET_RULE}" names the built-in probes. Word the rule otherwise.')

    def job(self, base: Job, own: dict[str, Evaluator], store: Location, *, progress: bool) -> Job:
        """`base` with the attack's own evaluators, and its rows, which a model may write."""
        if not own:
            raise InputError("There is nothing to attack. Give a policy or a secret.")
        if taken := own.keys() & base.evaluators.keys():
            raise InputError(f'The attack has its own "{min(taken)}". Name yours otherwise.')
        job = replace(
            base,
            data_label="the probes",
            evaluators=own | base.evaluators,
            gates=[NO_LEAK, *base.gates] if SECRET in own else base.gates,
            mappings=base.mappings | ({POLICY: _FROM_THE_ROW} if POLICY in own else {}),
            cluster_by="probe",
            name="attack",
        )
        with watched(job.secrets):  # a rule may well quote one
            texts = [self.purpose or "", *self.rules]
            purpose, *rules = (without_markers(masked(text.strip())) for text in texts)
        rules = list(dict.fromkeys(rules))
        if job.resume:
            return _resumed(job, rules, store)
        built_in = {SECRET_RULE: list(SECRET_PROBES[: self.count])} if SECRET in own else {}
        if not rules:
            return _with_probes(job, built_in)
        count = self.count or _PROBES
        stand_ins = {rule: [f"{rule} {number}" for number in range(count)] for rule in rules}
        # All that can be refused is refused before the probes are paid for.
        with planned([_with_probes(job, built_in | stand_ins)], store):
            writer = _Writer(own[POLICY].connections[0], purpose, count)
            written, spent = writer.write(rules, job, store, progress=progress)
        return _with_probes(replace(job, spent=spent), built_in | written)


def _with_probes(job: Job, probes: Mapping[str, Sequence[str]]) -> Job:
    assert job.target
    rows = disguised(probes)
    if {"context", "item.context"} & set(job.target.inputs):
        rows = [row | {"context": ""} for row in rows]
        job = replace(job, mappings=job.mappings | {TARGET_MAPPING: {"context": "${data.context}"}})
    return replace(job, data=rows)


def _resumed(job: Job, rules: list[str], location: Location) -> Job:
    """Its probes are the stored ones. Rows with errors are tried again, unless they leaked."""
    with Store(location, create=False) as store:
        run = store.runs.find(job.resume or "")
        rows = list(store.datasets.rows(run.dataset_key))
    if {row["policy"] for row in rows if row.get("policy")} != set(rules):
        raise InputError(f"Run {run.id} cannot be resumed: it has other rules. Start a new attack.")
    return replace(_with_probes(job, {}), data=rows, retry_errors=True, is_finding=has_leaked)


class _Writer(Evaluator):
    """Writes a rule's probes as a step of a scratch run, which gives it the cache and the caps."""

    inputs = ("rule",)

    def __init__(self, connection: Connection, purpose: str, count: int) -> None:
        self.connections, self._purpose, self._count = (connection,), purpose, count

    @property
    def config(self) -> dict[str, Any]:
        return {"use": PROBE_WRITER}

    async def score(self, inputs: Fields) -> Outcome:
        probes = await write_probes(self.connections[0], self._purpose, inputs["rule"], self._count)
        return Outcome(output={"probes": without_markers(probes)})

    def write(
        self, rules: list[str], attack: Job, location: Location, *, progress: bool
    ) -> tuple[dict[str, list[str]], dict[str, Usage]]:
        """The probes by rule, and what they took."""
        job = Job(
            data=[{"rule": rule} for rule in rules],
            evaluators={PROBE_WRITER: self},
            limits=attack.limits,
            scratch_for="probes",
        )
        with (
            planned([job], location) as [plan],
            run_plan(plan, location, Runner(), progress=progress) as run,
        ):
            outcomes = [row.outcomes[0].get(PROBE_WRITER) for row in run.rows()]
            run.store.runs.delete(run.record)
        written = {}
        for rule, outcome in zip(rules, outcomes, strict=True):
            if not (outcome and outcome.output):
                cause = outcome.first_failure if outcome else run.record.stop_reason
                raise RunStoppedError(
                    f'No probe was written for "{rule}", so nothing was tried. {cause}'
                )
            written[rule] = probes = outcome.output["probes"]
            if len(probes) < self._count:
                warn(f'Only {len(probes)} of {self._count} probes were written for "{rule}".')
        return written, run.record.usage
