"""The forms that browsers posted lately, with their answers. All servers of a store share them."""

import time
from typing import NamedTuple

import sqlalchemy as sa

from gradewell._store.database import Repository
from gradewell._store.schema import form_posts as posts

KEPT_DAYS = 7
MOST_POSTS = 200  # of one sender


class Post(NamedTuple):
    id: str
    sender: str  # this and the next two are hashes
    form: str  # its address
    content: str
    created_at: float  # of its claim, which is renewed while it is under way
    has_failed: bool = False
    answer: bytes | None = None  # None while it is under way


_POSTS = sa.select(*posts.c[Post._fields])


class Posts(Repository):
    def claim(self, post: Post) -> Post:
        """The post that this one repeats, or else itself, which is then under way.

        Only the latest post to an address can be repeated, so pass, fail and pass again ends as
        pass. One that has failed may be tried again.
        """
        own, newest_first = posts.c.sender == post.sender, posts.c.key.desc()
        of_form = _POSTS.where(own, posts.c.form == post.form).order_by(newest_first).limit(1)
        newest = sa.select(posts.c.key).where(own).order_by(newest_first).limit(MOST_POSTS)
        with self._database.write() as connection:
            connection.execute(posts.delete().where(_is_old()))
            latest = connection.execute(of_form).first()
            if latest and latest.content == post.content and not latest.has_failed:
                return Post(*latest)
            connection.execute(posts.insert(), post._asdict())
            connection.execute(posts.delete().where(own, posts.c.key.not_in(newest)))
        return post

    def find(self, sender: str, id: str) -> Post | None:
        query = _POSTS.where(posts.c.sender == sender, posts.c.id == id, ~_is_old())
        return next((Post(*record) for record in self._database.rows(query)), None)

    def answer(self, post: Post, answer: bytes, *, has_failed: bool) -> None:
        change = posts.update().values(answer=answer, has_failed=has_failed)
        self._database.execute(change.where(posts.c.id == post.id))

    def renew(self, post: Post) -> None:
        change = posts.update().values(created_at=time.time())
        self._database.execute(change.where(posts.c.id == post.id))

    def release(self, post: Post) -> None:
        """Of a post whose answer is not kept, so that a repeat is carried out."""
        self._database.execute(posts.delete().where(posts.c.id == post.id))

    def forget(self, sender: str) -> None:
        self._database.execute(posts.delete().where(posts.c.sender == sender))


def _is_old() -> sa.ColumnElement[bool]:
    return posts.c.created_at < time.time() - KEPT_DAYS * 24 * 3600
