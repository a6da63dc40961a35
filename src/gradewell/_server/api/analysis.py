"""Comparisons, explanations, and people's labels."""

from typing import Annotated

from fastapi import APIRouter, Query, Response
from pydantic import BaseModel, ConfigDict, Field

from gradewell._api.explain import cases_of
from gradewell._reports.calibration.review import Labelling
from gradewell._reports.comparisons.compared import compare_stored
from gradewell._reports.comparisons.ranking import rank_runs
from gradewell._reports.explaining.explanation import explanation_of
from gradewell._reports.render.exports import comparison_json, ranking_json
from gradewell._reports.run import StoredRun
from gradewell._server.context import Context, Server
from gradewell._server.errors import json_response
from gradewell._store.labels import MOST_NAME_CHARACTERS, MOST_NOTE_CHARACTERS, Label

router = APIRouter(tags=["comparisons and labels"])


class NewLabel(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)

    position: int = Field(ge=0, description="The row, from 0")
    value: bool | float = Field(description="A score on the metric's scale, or true for a pass")
    is_random: bool = Field(False, description="Whether the row was drawn at random")
    labeller: str = Field(
        "", max_length=MOST_NAME_CHARACTERS, description="A named key gives its own"
    )
    note: str | None = Field(None, max_length=MOST_NOTE_CHARACTERS)


def _labelling(server: Context, reference: str, metric: str) -> Labelling:
    return Labelling(StoredRun.find(server.store, reference), metric)


def _labels(labelling: Labelling) -> Response:
    return json_response({"metric": labelling.measure.key, "data": labelling.labels})


@router.get("/comparisons")
def compare(
    server: Server,
    baseline: str,
    run: Annotated[list[str], Query(min_length=1, max_length=20)],
    id_column: str | None = None,
    cluster_by: str | None = None,
) -> Response:
    """What `gradewell compare --json` prints, in a list. Repeat `run` for several."""
    # Only ever from the store: a caller's text is never taken for a file's name.
    runs = [server.store.runs.find(each) for each in (baseline, *run)]
    every = compare_stored(server.store, runs, id_column, cluster_by)
    return json_response({"data": list(map(comparison_json, every))})


@router.get("/rankings")
def rank(
    server: Server,
    run: Annotated[list[str], Query(min_length=2, max_length=20)],
    metric: str | None = None,
    id_column: str | None = None,
    cluster_by: str | None = None,
) -> Response:
    """What `gradewell compare --rank --json` prints. Repeat `run` for each."""
    runs = [StoredRun.find(server.store, each) for each in run]
    return json_response(ranking_json(rank_runs(runs, metric, id_column, cluster_by)))


@router.get("/runs/{run}/explanation")
def explain(
    server: Server,
    run: str,
    baseline: str | None = None,
    metric: str | None = None,
    id_column: str | None = None,
    cluster_by: str | None = None,
) -> Response:
    """What `gradewell explain --json` prints. With `baseline`, for the rows that got worse."""
    runs = [StoredRun.find(server.store, each) for each in ([baseline, run] if baseline else [run])]
    return json_response(explanation_of(cases_of(runs, metric, id_column, cluster_by)))


@router.get("/runs/{run}/labels")
def read_labels(server: Server, run: str, metric: str) -> Response:
    """People's labels for one metric, in whichever run these rows got them."""
    return _labels(_labelling(server, run, metric))


@router.post("/runs/{run}/labels")
def add_labels(server: Server, run: str, metric: str, labels: list[NewLabel]) -> Response:
    """Each replaces only the label that the same person gave that row before."""
    labelling = _labelling(server, run, metric)
    names = {name: server.labeller(name) for name in {label.labeller for label in labels}}
    new = [
        Label(
            label.position,
            float(label.value),
            isinstance(label.value, bool),
            label.is_random,
            label.note,
            names[label.labeller],
        )
        for label in labels
    ]
    labelling.save(new)
    return _labels(labelling)


@router.get("/runs/{run}/calibration")
def calibration(server: Server, run: str, metric: str) -> Response:
    """The judge's agreement with the labels, and the mean corrected for its bias."""
    return json_response(_labelling(server, run, metric).check())
