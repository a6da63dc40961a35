"""A browser's sign-in: a cookie signed with the API key, so that changing the key ends them all."""

import hmac
import time

from starlette.requests import HTTPConnection

SIGN_IN_PATH = "/sign-in"
SESSION_SECONDS = 14 * 24 * 3600


def cookie_name(connection: HTTPConnection, purpose: str) -> str:
    """A browser shares cookies among a host's ports, where several servers may run."""
    port = connection.headers.get("host", "").rpartition(":")[2]
    return f"gradewell-{purpose}" + (f"-{port}" if port.isascii() and port.isdecimal() else "")


def new_session(api_key: str) -> str:
    return _signed(str(int(time.time()) + SESSION_SECONDS), api_key)


def is_signed_in(connection: HTTPConnection, api_key: str) -> bool:
    session = connection.cookies.get(cookie_name(connection, "session"), "")
    end = session.partition(".")[0]
    return is_same_secret(session, _signed(end, api_key)) and int(end) > time.time()


def is_same_secret(offered: str, secret: str) -> bool:
    return hmac.compare_digest(offered.encode(errors="replace"), secret.encode(errors="replace"))


def _signed(end: str, api_key: str) -> str:
    message = f"session until {end}".encode(errors="replace")
    return f"{end}.{hmac.new(api_key.encode(), message, 'sha256').hexdigest()}"
