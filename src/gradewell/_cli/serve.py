"""gradewell serve and gradewell worker"""

import contextlib
import math
import os
import socket
import threading
from typing import Annotated

import typer

from gradewell._cli.console import StoreOption, command, tell
from gradewell._core.errors import InputError
from gradewell._core.garbage import rarer_collections, reuse_freed_memory
from gradewell._core.settings import DEFAULT_PORT, load_settings

_NO_MODELS = """none. Add each name that they use to gradewell.toml, and restart:
  [connections."gpt-4o-mini"]
  base_url = "http://127.0.0.1:8000/v1"
  model = "my-model"\
"""


@command(
    "gradewell serve",
    "GRADEWELL_API_KEY=... gradewell serve --host 0.0.0.0 --store postgresql://HOST/DATABASE",
)
def serve(
    host: Annotated[
        str, typer.Option(metavar="ADDRESS", help="Beyond loopback, the server needs keys.")
    ] = "127.0.0.1",
    port: Annotated[
        int, typer.Option(min=0, max=65535, metavar="N", help="0 picks a free one.")
    ] = DEFAULT_PORT,
    allow_code: Annotated[
        bool, typer.Option("--allow-code", help="Let callers run Python graders, as this user.")
    ] = False,
    no_worker: Annotated[
        bool, typer.Option("--no-worker", help="Leave the runs to `gradewell worker`.")
    ] = False,
    store: StoreOption = None,
) -> None:
    """Serve the portal, the OpenAI Evals API and our own, and work off the runs that they queue.

    Callers choose among the connections, targets and flows of gradewell.toml.
    """
    import uvicorn

    from gradewell._api.monitors import start_monitors
    from gradewell._api.worker import log_to_the_terminal
    from gradewell._models.connection import default_judge
    from gradewell._server.access import is_loopback
    from gradewell._server.admission import ServerPolicy
    from gradewell._server.app import create_app
    from gradewell._server.context import Context
    from gradewell._server.supervisor import supervised_worker
    from gradewell._server.traces import retention
    from gradewell._server.uploads import remove_abandoned_folders
    from gradewell._store import Store

    api_key = os.environ.get("GRADEWELL_API_KEY", "").strip() or None
    policy = ServerPolicy(load_settings(), default_judge(), allow_code)
    log_to_the_terminal()
    with contextlib.ExitStack() as stack, contextlib.suppress(KeyboardInterrupt):
        opened = stack.enter_context(Store(store))
        if api_key and opened.keys.has(api_key):  # set for clients: it must not gain full rights
            api_key = None
        is_public = not is_loopback(host)
        if is_public and not api_key and not opened.keys.exist():
            raise InputError(
                f"Serving on {host} would let anyone in. Make a key with `gradewell keys add "
                "NAME --role editor`, or set GRADEWELL_API_KEY to a long random one."
            )
        listener = stack.enter_context(_listen(host, port))
        start_monitors(policy.settings, opened)
        if not no_worker:
            stack.enter_context(supervised_worker(opened))
        context = Context(opened, policy, api_key)
        stack.callback(context.children.close)
        days = policy.settings.traces.retention_days
        stack.enter_context(retention(opened, days))
        remove_abandoned_folders()
        app = create_app(context, is_public=is_public)
        name = f"[{host}]" if ":" in host else host
        url = f"http://{name}:{listener.getsockname()[1]}"
        tell(f"Serving {opened.label} at {url}", "bold")
        kept = "until they are deleted" if days == math.inf else f"for {days:g} days"
        tell(f"Traces: OTEL_EXPORTER_OTLP_TRACES_ENDPOINT={url}/v1/traces (kept {kept})")
        tell(f"Models for callers: {', '.join(policy.models) or _NO_MODELS}")
        config = uvicorn.Config(
            app, log_config=None, log_level="warning", timeout_graceful_shutdown=5
        )
        reuse_freed_memory()
        with rarer_collections():
            uvicorn.Server(config).run([listener])


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        raise InputError(
            f"Cannot listen on {host}, port {port}: {error.strerror}. Choose another with --port."
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # its connections inherit it
    return listener


@command("gradewell worker", "gradewell worker --store postgresql://HOST/DATABASE")
def worker(
    runs: Annotated[int, typer.Option(min=1, metavar="N", help="How many at once.")] = 24,
    store: StoreOption = None,
    until_input_ends: Annotated[bool, typer.Option("--until-input-ends", hidden=True)] = False,
) -> None:
    """Work off a server's queued runs. It needs the server's gradewell.toml, keys and code."""
    from gradewell._api.monitors import start_monitors
    from gradewell._api.worker import Worker, log_to_the_terminal
    from gradewell._core.processes import at_end_of_input
    from gradewell._store import Store

    stop = threading.Event()
    if until_input_ends:
        at_end_of_input(stop.set)
    log_to_the_terminal()
    with Store(store) as opened, contextlib.suppress(KeyboardInterrupt):
        monitors = start_monitors(load_settings(), opened)
        if not until_input_ends:
            tell(f"Waiting for runs in {opened.label}")
        Worker(opened, runs, monitors).work_until(stop)
