"""Joining a Ray cluster, or starting one that contacts nothing outside this machine."""

import contextlib
import logging
import os
import threading
from collections.abc import Iterator
from unittest import mock

import ray

from gradewell._core.errors import InputError, describe_error
from gradewell._core.processes import usable_cores
from gradewell._core.user_code.environment import variables_set

NO_TPU = {"TPU": 0}  # a node that finds one asks its cloud's metadata service about it

_lock = threading.Lock()
_ours = contextlib.ExitStack()  # undoes the connection, if it was made here
_runs = 0


@contextlib.contextmanager
def on_loopback() -> Iterator[None]:
    """Nodes that start within this stay on 127.0.0.1, and report to nobody."""
    with contextlib.ExitStack() as stack:
        try:
            from ray._private import node, ray_constants

            switch = ray_constants.ENABLE_RAY_CLUSTERS_ENV_VAR
            # Otherwise Ray finds its own address by routing to a public DNS server.
            stack.enter_context(mock.patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False))
            # Even with the dashboard and usage statistics off, this process asks three clouds'
            # metadata services where it runs. Ray has no option for that, and needs no such server.
            stack.enter_context(mock.patch.object(node.Node, "start_api_server", return_value=None))
        except (ImportError, AttributeError) as error:
            raise InputError(
                f"gradewell cannot start Ray {ray.__version__} so that it stays on this machine. "
                "Install Ray 2.61, or start a cluster yourself and name it in RAY_ADDRESS."
            ) from error
        stack.enter_context(variables_set({"RAY_USAGE_STATS_ENABLED": "0", switch: "0"}))
        yield


@contextlib.contextmanager
def joined() -> Iterator[None]:
    """Runs in one process share a connection, and the last of them ends it."""
    global _runs
    try:
        with _lock:
            _runs += 1
            if not ray.is_initialized():
                _connect()
        yield
    finally:
        with _lock:
            _runs -= 1
            if not _runs:
                _ours.close()


def _connect() -> None:
    address = os.environ.get("RAY_ADDRESS") or "local"
    options = {}
    if address == "local":
        _ours.enter_context(on_loopback())
        options = {"include_dashboard": False, "num_cpus": usable_cores(), "resources": NO_TPU}
    _ours.callback(ray.shutdown)
    try:
        ray.init(address, logging_level=logging.ERROR, **options)
    except Exception as error:
        what = "started" if address == "local" else "reached at RAY_ADDRESS"
        raise InputError(f"Ray could not be {what}. {describe_error(error)}") from error
