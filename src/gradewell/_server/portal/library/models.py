"""The models that this server offers: what each is, whether it answers, and how it has done."""

from contextlib import suppress
from dataclasses import dataclass

from fastapi import APIRouter, Request, Response

from gradewell._core.errors import GradewellError, InputError, NotFoundError
from gradewell._core.settings import ConnectionOptions
from gradewell._core.spec import StepSpec
from gradewell._models import addresses
from gradewell._models.model import try_connection
from gradewell._models.providers import BY_PREFIX, provider_of
from gradewell._reports.listing import models_of
from gradewell._server.admission import model_of
from gradewell._server.context import Context, Server
from gradewell._server.errors import without_paths
from gradewell._server.portal.forms import Posted
from gradewell._server.portal.library.past_runs import past_runs
from gradewell._server.portal.pages import render

router = APIRouter()


@dataclass(frozen=True)
class Shown:
    """All that a page may know of a connection: no key, header, path or query."""

    name: str
    model: str | None
    kind: str
    host: str | None
    is_judge: bool
    prices: tuple[float | None, float | None]
    requests_per_minute: float | None
    tokens_per_minute: float | None


@dataclass(frozen=True)
class ConnectionCheck:
    name: str
    seconds: float = 0
    problem: str | None = None


@router.get("/models")
def list_models(request: Request, server: Server) -> Response:
    return _list_page(request, server, None)


@router.post("/models")
def test_from_list(request: Request, server: Server, form: Posted) -> Response:
    return _list_page(request, server, _tried(server, form.text("model")))


@router.get("/models/{name:path}")
def show_model(request: Request, server: Server, name: str) -> Response:
    return _model_page(request, server, name, None)


@router.post("/models/{name:path}")
def test_model(request: Request, server: Server, name: str) -> Response:
    return _model_page(request, server, name, _tried(server, name))


def _list_page(request: Request, server: Context, trial: ConnectionCheck | None) -> Response:
    models = [_shown(server, name) for name in server.policy.models]
    return render(request, "models.html", models=models, trial=trial)


def _model_page(
    request: Request, server: Context, name: str, trial: ConnectionCheck | None
) -> Response:
    model = _shown(server, name)
    address = None  # unknown while its key is missing
    with suppress(InputError):
        address = server.policy.connect(name).identity["url"]

    def calls_it(step: StepSpec) -> bool:
        return any(each == model.model and address in (url, None) for url, each in models_of(step))

    past = past_runs(server.store, model.model or name, calls_it)
    return render(request, "model.html", model=model, trial=trial, past=past)


def _tried(server: Context, name: str) -> ConnectionCheck:
    _require(server, name)
    try:
        return ConnectionCheck(name, try_connection(server.policy.connect(name)).seconds)
    except GradewellError as error:
        return ConnectionCheck(
            name, problem=without_paths(getattr(error, "message", str(error)), server)
        )


def _require(server: Context, name: str) -> None:
    if name not in server.policy.models:
        raise NotFoundError(f'This server has no model "{name}".')


def _shown(server: Context, name: str) -> Shown:
    """A connection from its settings alone, so that one which cannot be made is still listed."""
    _require(server, name)
    options = server.policy.settings.connections.get(name)
    provider = None
    if options is None:  # the default judge, as a MODEL string
        prefix, _, model = name.partition(":")
        provider = BY_PREFIX.get(prefix)
        options = ConnectionOptions(model=model if provider else name)
    provider = provider or provider_of(options)
    host = None
    with suppress(InputError):  # as when there is none, or it holds a password
        host = addresses.split(options.azure_endpoint or options.base_url or "", "").netloc
    return Shown(
        name=name,
        model=model_of(options, provider),
        kind=provider.title,
        host=host,
        is_judge=name == server.policy.judge,
        prices=(options.input_price, options.output_price),
        requests_per_minute=options.requests_per_minute,
        tokens_per_minute=options.tokens_per_minute,
    )
