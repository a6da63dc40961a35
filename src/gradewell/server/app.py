"""The application, put together."""

from fastapi import FastAPI

from gradewell.core.version import VERSION
from gradewell.server import api, evals, pages
from gradewell.server.access import Access
from gradewell.server.context import Context
from gradewell.server.errors import handle_errors

_UPLOAD_PATHS = ("/files", "/uploads")  # the endings of those whose bodies are streamed


def create_app(context: Context, api_key: str | None) -> FastAPI:
    # FastAPI's own documentation pages load their scripts from another host.
    app = FastAPI(title="gradewell", version=VERSION, docs_url=None, redoc_url=None)
    app.state.context = context
    app.include_router(evals.router)
    app.include_router(api.router)
    app.include_router(pages.router)
    handle_errors(app)
    app.add_middleware(Access, api_key=api_key, upload_paths=_UPLOAD_PATHS)
    return app
