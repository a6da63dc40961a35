"""The pages for people. They are rendered here, and work without the script, if less smoothly."""

from fastapi import APIRouter, Depends

from gradewell._server.portal import assets, new, reference, sign_in
from gradewell._server.portal.forms import refuse_forgeries
from gradewell._server.portal.library import datasets, evaluators, flows, models
from gradewell._server.portal.posts import claim_post
from gradewell._server.portal.runs import (
    actions,
    compare,
    errands,
    explain,
    export,
    listing,
    overview,
    review,
    rows,
)

router = APIRouter(
    include_in_schema=False, dependencies=[Depends(refuse_forgeries), Depends(claim_post)]
)
for _part in (
    *(listing, actions, overview, rows, explain, errands, export, review, compare, new),
    *(datasets, evaluators, models, flows),
    *(assets, reference, sign_in),
):
    router.include_router(_part.router)
