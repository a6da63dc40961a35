"""The API's reference. FastAPI's own pages would load their scripts from another host."""

from fastapi import APIRouter, Request, Response

from gradewell._server.portal.pages import render

router = APIRouter()


@router.get("/docs")
def api_reference(request: Request) -> Response:
    operations = [
        {"method": method.upper(), "path": path, "tags": ["other"], **operation}
        for path, methods in request.app.openapi()["paths"].items()
        for method, operation in methods.items()
    ]
    return render(request, "reference.html", operations=operations)
