import contextlib
import sqlite3
import subprocess
import sys
import time

import pytest
import sqlalchemy as sa

from gradewell import InputError, evaluate
from gradewell.store import NoStoreError, Store
from gradewell.store.database import StoreError, migrate
from gradewell.store.lease import Owner
from gradewell.store.results import StepResult

FILE = ".gradewell/gradewell.db"


def make_run(name=None):
    evaluators = {"size": lambda text: len(text)}
    return evaluate(data=[{"text": "a"}], evaluators=evaluators, evaluation_name=name).run_id


def sql(statement, *values, file=FILE):
    with contextlib.closing(sqlite3.connect(file)) as connection, connection:
        return connection.execute(statement, values).fetchall()


def start_run(store, owner):
    like = store.runs.find(make_run())
    return store.runs.create(
        like.spec, like.dataset_key, owner, name=None, description=None, tags={}
    )


def test_the_migrations_give_the_tables_that_a_new_store_gets():
    def tables(file):
        found = sql(
            "SELECT name, sql FROM sqlite_master WHERE name NOT LIKE '%alembic%'", file=file
        )
        return dict(found), sql("SELECT * FROM alembic_version", file=file)

    Store().close()
    engine = sa.create_engine("sqlite:///migrated.db")
    with engine.begin() as connection:
        migrate(connection)
    engine.dispose()
    assert tables("migrated.db") == tables(FILE)
    assert "results" in tables(FILE)[0]


def test_a_newer_store_is_refused():
    Store().close()
    sql("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(InputError, match="newer gradewell"):
        Store()


@pytest.mark.parametrize("damage", [lambda whole: b"text" * 999, lambda whole: whole[:5000]])
def test_a_damaged_store_is_explained_and_left_as_it_is(tmp_path, damage):
    make_run()
    file = tmp_path / FILE
    damaged = damage(file.read_bytes())
    file.write_bytes(damaged)
    with pytest.raises(InputError, match="damaged"):
        Store()
    assert file.read_bytes() == damaged


def test_places_that_hold_no_store(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="cannot be made"):
        Store("file")
    with pytest.raises(NoStoreError):
        Store("absent", create=False)
    assert not (tmp_path / "absent").exists()


def test_processes_create_and_write_one_store_at_once():
    script = """
from gradewell import evaluate
print(flush=True)
input()
for _ in range(3):
    evaluate(data=[{"n": n} for n in range(50)], evaluators={"same": lambda n: n})
"""
    with contextlib.ExitStack() as stack:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        children = [
            stack.enter_context(subprocess.Popen([sys.executable, "-c", script], **pipes))
            for _ in range(4)
        ]
        for child in children:
            child.stdout.readline()
        for child in children:
            child.stdin.write(b"\n")
            child.stdin.flush()
        assert [child.wait() for child in children] == [0] * 4
    assert sql("SELECT status, count(*) FROM runs GROUP BY status") == [("completed", 12)]
    assert sql("SELECT count(*) FROM results") == [(600,)]
    assert sql("SELECT count(*) FROM dataset_rows") == [(50,)]


def test_runs_are_found_by_id_prefix_name_and_latest():
    for new, name in [("abc111", "nightly"), ("abc222", "nightly"), ("def333", "abc111")]:
        sql("UPDATE runs SET id = ? WHERE id = ?", new, make_run(name))
    expected = {"abc111": "abc111", "abc2": "abc222", "nightly": "abc222", "latest": "def333"}
    refused = {"abc": "Several runs", "nightl": 'mean "nightly"', "%": "no run", "": "no run"}
    with Store() as store:
        assert {text: store.runs.find(text).id for text in expected} == expected
        for text, message in refused.items():
            with pytest.raises(InputError, match=message):
                store.runs.find(text)


def test_only_its_owner_writes_to_a_run():
    with Store() as store:
        run = start_run(store, Owner.new())
        with pytest.raises(StoreError, match="taken over"):
            store.results.save(run, Owner.new(), [StepResult(0, 0, "size", "{}")])
        assert store.results.row(run, 0).outcomes == [{}]


def test_a_run_that_slept_past_its_lease_keeps_no_stale_summary():
    owner = Owner("another-host", 1, "token")
    with Store() as store:
        run = start_run(store, owner)
        assert run.status == "running"
        sql("UPDATE runs SET heartbeat_at = ?", time.time() - 3600)
        asleep = store.runs.find(run.id)
        assert asleep.status == "interrupted"
        store.runs.keep_summary(asleep, "partial")
        store.runs.release(
            run, owner, "completed", rows_done=1, stop_reason=None, usage={}, aggregates={}
        )
        assert store.runs.find(run.id).summary is None
