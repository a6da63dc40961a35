"""The pages for people. They are rendered here, and work without the script, if less smoothly."""

from fastapi import APIRouter, Depends

from gradewell._server.portal import (
    assets,
    compare,
    datasets,
    evaluators,
    flows,
    models,
    new,
    reference,
    review,
    row,
    run,
    runs,
    sign_in,
)
from gradewell._server.portal.forms import refuse_forgeries

router = APIRouter(include_in_schema=False, dependencies=[Depends(refuse_forgeries)])
for _part in (
    *(runs, run, row, review, compare, new),
    *(datasets, evaluators, models, flows),
    *(assets, reference, sign_in),
):
    router.include_router(_part.router)
