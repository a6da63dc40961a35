"""Comparisons, and people's labels."""

from typing import Annotated

from fastapi import APIRouter, Query, Response
from pydantic import BaseModel, ConfigDict, Field

from gradewell.core.errors import InputError
from gradewell.reports.calibration_check import check_judge
from gradewell.reports.comparing import PairedRuns, compare_runs
from gradewell.reports.comparison_exports import comparisons_json
from gradewell.reports.measures import Measure, find_measure
from gradewell.reports.report import Report
from gradewell.reports.scored_run import ScoredRun, scored_report
from gradewell.server.context import Context, Server
from gradewell.server.errors import json_response
from gradewell.store.labels import Label
from gradewell.store.runs import Run

router = APIRouter(tags=["comparisons and labels"])


class NewLabel(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)

    position: int = Field(ge=0, description="The row, from 0")
    value: bool | float = Field(description="A score on the metric's scale, or true for a pass")
    is_random: bool = Field(False, description="Whether the row was drawn at random")
    labeller: str = Field("", max_length=200)
    note: str | None = Field(None, max_length=10_000)


def _scored(server: Context, run: Run) -> ScoredRun:
    """Only ever from the store: a caller's text is never taken for a file's name."""
    return scored_report(Report(server.store, run))


def _measured(server: Context, reference: str, metric: str) -> tuple[Run, ScoredRun, Measure]:
    run = server.store.runs.find(reference)
    scored = _scored(server, run)
    return run, scored, find_measure(metric, scored.measures)


@router.get("/comparisons")
def compare(
    server: Server,
    baseline: str,
    run: Annotated[list[str], Query(min_length=1, max_length=20)],
    id_column: str | None = None,
    cluster_by: str | None = None,
) -> Response:
    """What `gradewell compare --json` prints, in a list. Repeat `run` for several."""
    first, *others = (_scored(server, server.store.runs.find(each)) for each in (baseline, *run))
    pairs = [PairedRuns(first, each, id_column, cluster_by) for each in others]
    documents = comparisons_json(compare_runs(pairs), pairs)
    return json_response({"data": documents if len(pairs) > 1 else [documents]})


@router.get("/runs/{run}/labels")
def read_labels(server: Server, run: str, metric: str) -> Response:
    """People's labels for one metric."""
    found, _, measure = _measured(server, run, metric)
    return json_response(
        {"metric": measure.key, "data": server.store.labels.of(found, measure.key)}
    )


@router.post("/runs/{run}/labels")
def add_labels(server: Server, run: str, metric: str, labels: list[NewLabel]) -> Response:
    """Each replaces only the label that the same person gave that row before."""
    found, _, measure = _measured(server, run, metric)
    for label in labels:
        if label.position >= found.spec.data.rows:
            raise InputError(f"The run has no row at position {label.position}.")
        if not isinstance(label.value, bool) and not measure.metric.holds(label.value):
            raise InputError(f"{measure.name} runs {measure.metric.scale}, not to {label.value:g}.")
    new = [
        Label(
            label.position,
            float(label.value),
            isinstance(label.value, bool),
            label.is_random,
            label.note,
            label.labeller,
        )
        for label in labels
    ]
    server.store.labels.save(found, measure.key, new)
    return read_labels(server, found.id, measure.key)


@router.get("/runs/{run}/calibration")
def calibration(server: Server, run: str, metric: str) -> Response:
    """The judge's agreement with the labels, and the mean corrected for its bias."""
    found, scored, measure = _measured(server, run, metric)
    return json_response(check_judge(scored, measure, server.store.labels.of(found, measure.key)))
