"""One process at a time works on a run. Its lease ends with its heartbeat, or with its death."""

import os
import secrets
import socket
import time
from typing import Self

import msgspec

HEARTBEAT_SECONDS = 2.0
_EXPIRY_SECONDS = 60.0

_held: set[str] = set()  # a lease that could not be given back, on a full disk, is not in here


class Owner(msgspec.Struct, frozen=True):
    host: str
    pid: int
    token: str

    @classmethod
    def new(cls) -> Self:
        owner = cls(socket.gethostname(), os.getpid(), secrets.token_hex(8))
        _held.add(owner.token)
        return owner

    def retire(self) -> None:
        _held.discard(self.token)

    def is_alive(self, heartbeat_at: float) -> bool:
        if self.token in _held:
            return True
        if time.time() - heartbeat_at > _EXPIRY_SECONDS:
            return False
        return self.host != socket.gethostname() or (
            self.pid != os.getpid() and self._process_exists()
        )

    def _process_exists(self) -> bool:
        import psutil

        try:
            return psutil.Process(self.pid).status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False
        except psutil.AccessDenied:
            return True

    def __str__(self) -> str:
        return msgspec.json.encode(self).decode()
