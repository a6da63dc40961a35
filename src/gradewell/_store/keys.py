"""A server's keys, and the browsers that are signed in with them. Only hashes are stored.

Keys and tokens are long and random, so a quick hash is as safe as a slow one.
"""

import hashlib
import hmac
import re
import secrets
import time
from typing import Literal, NamedTuple

import sqlalchemy as sa

from gradewell._core.errors import InputError, NotFoundError, did_you_mean
from gradewell._core.secrets import new_key
from gradewell._store.database import Repository
from gradewell._store.schema import keys, sign_ins

Role = Literal["sender", "viewer", "editor"]

SIGN_IN_SECONDS = 14 * 24 * 3600

_NAME = re.compile(r"\w[\w.@+-]{0,99}")


class Key(NamedTuple):
    name: str
    role: Role
    created_at: float
    revoked_at: float | None


class Caller(NamedTuple):
    name: str | None  # None for GRADEWELL_API_KEY, and on a server that has no keys
    role: Role


UNNAMED = Caller(None, "editor")

_IS_LIVE = keys.c.revoked_at.is_(None)
_ANY_KEY = sa.select(keys.c.hash).limit(1)
_HOLDER = sa.select(keys.c.name, keys.c.role).where(_IS_LIVE, keys.c.hash == sa.bindparam("hash"))
_SIGNED_IN = (
    sa.select(keys.c.name, keys.c.role)
    .select_from(sign_ins.outerjoin(keys, keys.c.hash == sign_ins.c.key_hash))
    .where(sign_ins.c.hash.in_(sa.bindparam("hashes")), sign_ins.c.expires_at > sa.bindparam("now"))
    .where(sign_ins.c.key_hash.is_(None) | (keys.c.name.is_not(None) & _IS_LIVE))
)


class Keys(Repository):
    def add(self, name: str, role: Role) -> str:
        """The new key, which cannot be read again. A revoked key's name may be used anew."""
        if not _NAME.fullmatch(name):
            raise InputError(
                f'"{name[:120]}" cannot name a key. Use up to 100 letters, digits and "_-.@+".'
            )
        key = new_key()
        with self._database.write() as connection:
            if connection.scalar(_ANY_KEY.where(_IS_LIVE, keys.c.name == name)):
                raise InputError(
                    f'There is a key "{name}" already. To replace it: gradewell keys revoke {name}'
                )
            record = {"hash": _hash(key), "name": name, "role": role, "created_at": time.time()}
            connection.execute(keys.insert(), record)
        return key

    def revoke(self, name: str) -> None:
        """Its record stays, so that a server whose last key is revoked stays closed."""
        named = keys.update().where(_IS_LIVE, keys.c.name == name)
        if not _NAME.fullmatch(name) or not self._database.execute(
            named.values(revoked_at=time.time())
        ):
            live = [key.name for key in self.all() if key.revoked_at is None]
            raise NotFoundError(f'No key "{name[:120]}" is in use.{did_you_mean(name, live)}')

    def all(self) -> list[Key]:
        """The oldest first, with those that were revoked."""
        query = sa.select(*keys.c[Key._fields]).order_by(keys.c.created_at)
        return [Key(*record) for record in self._database.rows(query)] if self.exist() else []

    def exist(self) -> bool:
        """Whether a key was ever made."""
        return not self._database.is_behind and bool(self._database.scalar(_ANY_KEY))

    def has(self, key: str) -> bool:
        """Whether this key was made here, even if it has been revoked."""
        return self.exist() and bool(self._database.rows(_ANY_KEY.where(keys.c.hash == _hash(key))))

    def holder(self, key: str) -> Caller | None:
        found = () if self._database.is_behind else self._database.rows(_HOLDER, hash=_hash(key))
        return Caller(*found[0]) if found else None

    def sign_in(self, key: str, api_key: str | None) -> str:
        """A token for a browser that gave a good key: a stored one, or the server's `api_key`."""
        token, now = secrets.token_urlsafe(32), time.time()
        hashes = (_hash(token, key), None) if key == api_key else (_hash(token), _hash(key))
        self._database.execute(
            sign_ins.delete().where(sign_ins.c.expires_at < now),
            sign_ins.insert().values((*hashes, now + SIGN_IN_SECONDS)),
        )
        return token

    def signed_in(self, token: str, api_key: str | None) -> Caller | None:
        if self._database.is_behind:
            return None
        for name, role in self._database.rows(
            _SIGNED_IN, hashes=_hashes(token, api_key), now=time.time()
        ):
            return Caller(name, role) if name else UNNAMED
        return None

    def sign_out(self, token: str, api_key: str | None) -> None:
        own = sign_ins.c.hash.in_(_hashes(token, api_key))
        self._database.execute(sign_ins.delete().where(own))


def _hashes(token: str, api_key: str | None) -> list[str]:
    """A token that `api_key` gave is hashed with it, so it is not found once that has changed."""
    return [_hash(token), _hash(token, api_key or "")]


def _hash(secret: str, under: str = "") -> str:
    data, key = (each.encode(errors="replace") for each in (secret, under))
    return (hmac.new(key, data, "sha256") if key else hashlib.sha256(data)).hexdigest()
