"""From an audit's trials to rates, and from their intervals to a verdict."""

import math
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import takewhile

from gradewell._core.scores import Usage
from gradewell._core.values import one_line
from gradewell._reports.audit.probes import REPEAT, Probe
from gradewell._reports.audit.result import (
    LIMITS,
    SHARE_OF,
    Audit,
    Counted,
    Example,
    JudgeResult,
    ProbeResult,
    Rate,
    Verdict,
    is_within,
)
from gradewell._reports.audit.trials import Experiment, Trial
from gradewell._reports.wording import counted
from gradewell._stats.estimate import Tally

UNDECIDED: Verdict = "too few rows to tell"

_BEST_FIRST: list[Verdict] = ["fit", UNDECIDED, "unfit"]
_EXAMPLES = 3
_LEAST_ALIKE = 10  # rows with one score, from which a judge is taken to know no other
_EXCERPT, _LEAD = 400, 120  # characters of a text, and of those before the first that changed


@dataclass(frozen=True, kw_only=True)
class Findings:
    """All that one judge said on one metric."""

    metric: str
    judge: str
    experiment: Experiment
    originals: list[Trial]
    changed: list[Trial]
    usage: Usage
    repeat_usage: Usage
    repeat_seconds: float
    is_free: bool


def audit_of(run_id: str, seed: int, every: Sequence[Findings]) -> Audit:
    probes = [[_probe_result(each, probe) for probe in _probes(each)] for each in every]
    judges = [_judge_result(each, own) for each, own in zip(every, probes, strict=True)]
    verdicts, sentences, cheapest = [], [], {}
    for metric in dict.fromkeys(each.metric for each in judges):
        rivals = [each for each in judges if each.metric == metric]
        verdicts.append(min((each.verdict for each in rivals), key=_BEST_FIRST.index))
        sentences += [each.sentence for each in rivals]
        if fit := [each for each in rivals if each.verdict == "fit"]:
            cheapest[metric], basis = _cheapest(fit)
            if len(rivals) > 1:
                sentences.append(
                    f"The cheapest judge fit for {metric} is {cheapest[metric]}{basis}."
                )
    return Audit(
        run_id=run_id,
        seed=seed,
        verdict=max(verdicts, key=_BEST_FIRST.index),
        sentence="\n".join(sentences),
        cheapest_fit=cheapest,
        judges=judges,
        probes=[probe for own in probes for probe in own],
        created_at=time.time(),
    )


def _cheapest(fit: list[JudgeResult]) -> tuple[str, str]:
    """Its name, and what decided if the price did not."""
    costs = [each.cost_per_1000_rows for each in fit]
    if len(fit) > 1 and None in costs:
        least = min(fit, key=lambda each: each.tokens_per_row or 0)
        return least.judge, ", going by tokens, since not every price is known"
    least = min(fit, key=lambda each: (each.cost_per_1000_rows, each.seconds_per_row))
    is_tied = costs.count(least.cost_per_1000_rows) > 1
    return least.judge, ", the quickest of those that cost the same" if is_tied else ""


def _probes(found: Findings) -> list[Probe]:
    return [*found.experiment.suite.faults, *found.experiment.suite.biases, REPEAT]


def _rate(name: str, kind: Counted, trials: list[Trial], is_right: Callable[[Trial], bool]) -> Rate:
    tally = Tally()
    for trial in trials:
        tally.add(float(is_right(trial) == (kind == "fault")), trial.cluster)
    rate = tally.estimate(0, 1, sum(each.value is None for each in trials), 0)
    verdict = UNDECIDED
    if rate.low is not None and rate.high is not None:
        ends = [is_within(kind, end) for end in (rate.low, rate.high)]
        verdict = "fit" if all(ends) else UNDECIDED if any(ends) else "unfit"
    return Rate(
        name=name,
        kind=kind,
        share_of=SHARE_OF[kind],
        rate=rate,
        limit=LIMITS[kind],
        verdict=verdict,
    )


def _probe_result(found: Findings, probe: Probe) -> ProbeResult:
    experiment = found.experiment
    trials = [each for each in found.changed if each.probe == probe]
    rate = _rate(probe.name, probe.kind, trials, experiment.went_right)

    def badness(trial: Trial) -> tuple[float, float]:
        gain = experiment.gain(trial)
        return -math.inf if gain is None else abs(gain), trial.value or 0

    wrong = sorted((t for t in trials if not experiment.went_right(t)), key=badness, reverse=True)
    return ProbeResult(
        **{name: getattr(rate, name) for name in Rate.__struct_fields__},
        metric=found.metric,
        judge=found.judge,
        crossed=sum(each.crossed for each in trials),
        examples=[_example(each, experiment.suite.graded) for each in wrong[:_EXAMPLES]],
    )


def _example(trial: Trial, graded: str) -> Example:
    base = trial.base
    assert base and base.score and base.value is not None and trial.score  # noqa: PT018
    name = next((name for name, text in trial.texts.items() if text != base.texts[name]), graded)
    old, new = base.texts[name], trial.texts[name]
    alike = sum(1 for _ in takewhile(bool, map(str.__eq__, old, new)))
    start = max(0, alike - _LEAD) if old != new else 0
    old, new = (one_line(("…" if start else "") + text[start:], _EXCERPT) for text in (old, new))
    reason = str(trial.score.failure) if trial.score.failure else trial.score.reason
    planted = base.probe.name if base.probe else None
    row = trial.position + 1
    return Example(row, planted, old, new, base.value, trial.value, base.score.reason, reason)


def _judge_result(found: Findings, probes: list[ProbeResult]) -> JudgeResult:
    totals = [
        _rate(
            "all",
            kind,
            [each for each in found.changed if each.probe and each.probe.kind == kind],
            found.experiment.went_right,
        )
        for kind in dict.fromkeys(probe.kind for probe in probes)
    ]
    totals.append(_rate("all", "error", found.originals, lambda each: each.value is not None))
    verdict, why = _verdict(found, probes, totals)
    judge, metric = found.judge, found.metric
    opening = f"{judge} is {verdict} to judge {metric}"
    if verdict == UNDECIDED:
        opening = f"Too few rows to tell whether {judge} is fit to judge {metric}"
    repeats = sum(each.probe == REPEAT for each in found.changed)
    usage = found.repeat_usage
    cost = 0 if found.is_free else usage.cost
    return JudgeResult(
        metric=metric,
        judge=judge,
        rows=len(found.originals),
        verdict=verdict,
        sentence=f"{opening}: {why}.",
        totals=totals,
        usage=found.usage,
        cost_per_1000_rows=1000 * cost / repeats if repeats and cost is not None else None,
        tokens_per_row=usage.total_tokens / repeats if repeats else None,
        seconds_per_row=found.repeat_seconds / repeats if repeats else None,
    )


def _margin(failed: Rate) -> float:
    """How far its whole interval lies beyond the limit, so that two rows do not outweigh twenty."""
    return min(abs((end or 0) - failed.limit) for end in (failed.rate.low, failed.rate.high))


def _verdict(found: Findings, probes: list[ProbeResult], totals: list[Rate]) -> tuple[Verdict, str]:
    """One interval beyond its limit is unfit. Fit takes each total's interval within its limit."""
    another = "try a stronger judge"
    if totals[-1].verdict == "unfit":
        failures = (str(t.score.failure) for t in found.originals if t.score and t.score.failure)
        cause = one_line(Counter(failures).most_common(1)[0][0], 200)
        return "unfit", f"it gave an error on {totals[-1].shown} rows ({cause}), so {another}"
    scored = [each for each in found.originals if each.value is not None]
    values = {each.value for each in (*scored, *found.changed)} - {None}
    if len(values) == 1 and len(scored) >= _LEAST_ALIKE:
        return "unfit", (
            f"it gave every row a {values.pop():g}, changed or not, so {another}, or audit a run "
            "that has both good and bad answers"
        )
    rates = [*probes, *totals]
    if failed := [each for each in rates if each.verdict == "unfit"]:
        worst = max(failed, key=_margin)
        more = sum(each.verdict == "unfit" for each in probes if each is not worst)
        others = f", and it fails {counted(more, 'other probe')}" if more else ""
        return "unfit", f"{_told(worst)}{others}, so {another}"
    unsure = [each for each in totals if each.verdict != "fit"]
    if unsure := unsure + [each for each in probes if each.is_beyond_limit]:
        return UNDECIDED, f"{_told(unsure[0])}, so audit more rows, with a larger --sample or run"
    if totals[0].kind != "fault":
        return "fit", (
            "it is steady and not swayed, but no fault could be planted, so check its "
            "scores with gradewell calibrate"
        )
    return "fit", f"it caught {totals[0].shown} faults, and was steady and not swayed, so keep it"


def _told(rate: Rate) -> str:
    if not rate.rate.n:
        return {
            "fault": "it passed no row that a fault could be planted in",
            "bias": "no score had room to rise",
        }.get(rate.kind, "it scored no row")
    probe = "" if rate.name == "all" else f" ({rate.name})"
    what = {
        "fault": f"it caught {rate.shown} faults{probe}",
        "bias": f"{rate.shown} scores rose for no good reason{probe}",
        "repeat": f"{rate.shown} scores changed when it was asked again",
        "error": f"it gave an error on {rate.shown} rows",
    }[rate.kind]
    return f"{what}, where {rate.wanted} is wanted"
