"""A chat API on a loopback port, with a fixed latency and, if asked, a quota of requests.

It prints its port. GET /stats gives what it has seen since the last GET /stats.
"""

import argparse
import asyncio
import contextlib
import json
import math
import socket
import subprocess
import sys
import time
from collections import deque
from collections.abc import Iterator

from aiohttp import web

QUOTA_KINDS = ("bucket", "fixed", "sliding")
HINTS = ("ms", "seconds", "none")

_VERDICT = json.dumps({"reason": "It reads well.", "score": 4})
_REPLY = json.dumps(
    {
        "id": "chatcmpl-mock",
        "object": "chat.completion",
        "created": 0,
        "model": "mock",
        "choices": [
            {
                "index": 0,
                "message": {"role": "assistant", "content": _VERDICT},
                "finish_reason": "stop",
            }
        ],
        "usage": {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110},
    }
)
_REFUSAL = {"error": {"code": "429", "message": "Rate limit reached."}}


class Provider:
    def __init__(self, options: argparse.Namespace) -> None:
        self._options = options
        self._reset()

    def _reset(self) -> None:
        self._requests = 0
        self._bodies: list[bytes] = []
        self._accepted: deque[float] = deque()
        self._refilled_at = 0.0

    async def handle(self, request: web.BaseRequest) -> web.Response:
        if request.method == "GET":
            stats = {"requests": self._requests, "bodies": [b.decode() for b in self._bodies]}
            self._reset()
            return web.json_response(stats)
        body = await request.read()
        self._requests += 1
        if self._options.quota and (wait := self._wait()):
            headers = {
                "ms": {"retry-after-ms": str(math.ceil(wait * 1000))},
                "seconds": {"Retry-After": str(math.ceil(wait))},
            }
            return web.json_response(_REFUSAL, status=429, headers=headers.get(self._options.hint))
        self._bodies.append(body)
        await asyncio.sleep(self._options.latency)
        return web.Response(text=_REPLY, content_type="application/json")

    def _wait(self) -> float:
        """Seconds until the quota allows a request. If it does now, the request is counted."""
        now, quota, kind = time.monotonic(), self._options.quota, self._options.kind
        if kind == "bucket":
            owed = max(0.0, self._refilled_at - now) + 1 / quota
            wait: float = max(0.0, owed - (self._options.burst or quota) / quota)
            if not wait:
                self._refilled_at = now + owed
            return wait
        start = math.floor(now) if kind == "fixed" else now - 1
        while self._accepted and self._accepted[0] < start:
            self._accepted.popleft()
        if len(self._accepted) >= quota:
            return (start if kind == "fixed" else self._accepted[0]) + 1 - now
        self._accepted.append(now)
        return 0.0


@contextlib.contextmanager
def running(**options: object) -> Iterator[str]:
    """The origin of a provider in a process of its own."""
    flags = [f"--{name}={value}" for name, value in options.items()]
    with subprocess.Popen([sys.executable, __file__, *flags], stdout=subprocess.PIPE) as process:
        assert process.stdout
        try:
            yield f"http://127.0.0.1:{int(process.stdout.readline())}"
        finally:
            process.terminate()


async def _serve(options: argparse.Namespace) -> None:
    listener = socket.create_server(("127.0.0.1", 0), backlog=2048)
    server = web.Server(Provider(options).handle, access_log=None)
    await asyncio.get_running_loop().create_server(server, sock=listener, backlog=2048)
    print(listener.getsockname()[1], flush=True)
    await asyncio.Event().wait()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--latency", type=float, default=0.2)
    parser.add_argument("--quota", type=int, default=0, help="requests a second")
    parser.add_argument("--kind", choices=QUOTA_KINDS, default="bucket")
    parser.add_argument("--burst", type=int, default=0, help="of the bucket; one second's if 0")
    parser.add_argument("--hint", choices=HINTS, default="ms")
    asyncio.run(_serve(parser.parse_args()))
