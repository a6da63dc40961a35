"""The application, put together."""

from fastapi import FastAPI

from gradewell import __version__
from gradewell._server import api, evals, portal, traces
from gradewell._server.access import Access
from gradewell._server.context import Context
from gradewell._server.errors import handle_errors
from gradewell._server.portal.pages import error_page
from gradewell._server.portal.posts import KeepAnswers

_UPLOAD_PATHS = ("/files", "/uploads")  # the endings of those whose bodies are streamed


def create_app(context: Context, *, is_public: bool = False) -> FastAPI:
    app = FastAPI(
        title="gradewell",
        version=__version__,
        docs_url=None,
        redoc_url=None,
        # Or a variable that is set for another program could send requests' errors elsewhere.
        telemetry={"auto_configure": False, "tracing": False, "metrics": False, "logs": False},
    )
    app.state.context = context
    app.state.intake = traces.Intake()
    app.include_router(traces.router)
    app.include_router(evals.router)
    app.include_router(api.router)
    app.include_router(portal.router)
    handle_errors(app, error_page)
    app.add_middleware(KeepAnswers)
    app.add_middleware(
        Access,
        context=context,
        routes=app.routes,
        is_public=is_public,
        upload_paths=_UPLOAD_PATHS,
        error_page=error_page,
    )
    app.add_middleware(traces.OtlpErrors)
    return app
