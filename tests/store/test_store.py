import contextlib
import os
import random
import subprocess
import sys
import time
import traceback

import pytest
import sqlalchemy as sa
from alembic.migration import MigrationContext
from alembic.operations import Operations
from alembic.script import ScriptDirectory
from msgspec import structs

from gradewell import FluencyEvaluator, InputError, _store, evaluate
from gradewell._api.library import add_dataset
from gradewell._data.dataset import load_dataset
from gradewell._store import NoStoreError, Store
from gradewell._store.database import StoreError, migrate, version_table
from gradewell._store.labels import Label
from gradewell._store.results import StepResult
from gradewell._store.runs import Owner
from tests.store.first_tables import create_first_tables
from tests.stores import empty_store

FILE = ".gradewell/gradewell.db"
PASSWORD = "swordfish"


def make_run(name=None):
    evaluators = {"size": lambda text: len(text)}
    return evaluate(data=[{"text": "a"}], evaluators=evaluators, evaluation_name=name).run_id


@contextlib.contextmanager
def connected():
    """To the test's store, without our own code in between."""
    url = os.environ.get("GRADEWELL_STORE", f"sqlite:///{FILE}")
    engine = sa.create_engine(url.replace("postgresql:", "postgresql+psycopg:"))
    with engine.begin() as connection:
        yield connection
    engine.dispose()


def sql(statement, **values):
    with connected() as connection:
        found = connection.execute(sa.text(statement), values)
        return found.all() if found.returns_rows else None


def start_run(store, owner):
    like = store.runs.find(make_run())
    return store.runs.create(
        like.spec, like.dataset_key, owner, name=None, description=None, tags={}
    )


def test_the_migrations_give_the_tables_that_a_new_store_gets(any_store):
    def tables(connection):
        found = sa.MetaData()
        found.reflect(connection)
        written = {
            name: [
                str(sa.schema.CreateTable(table).compile(connection)),
                *sorted(str(sa.schema.CreateIndex(i).compile(connection)) for i in table.indexes),
            ]
            for name, table in found.tables.items()
            if not name.endswith("_version")
        }
        if connection.dialect.name == "sqlite":  # whose AUTOINCREMENT is not reflected
            query = "SELECT name, sql FROM sqlite_master WHERE name NOT LIKE '%alembic%'"
            made = connection.execute(sa.text(query))  # an added column is spaced otherwise
            written = {name: (sql or "").split() for name, sql in made}
        revision = connection.scalar(version_table(connection).select())
        found.drop_all(connection)
        return written, revision

    Store().close()
    with connected() as connection:
        created = tables(connection)
        first = MigrationContext.configure(connection)
        create_first_tables(Operations(first))
        first.stamp(ScriptDirectory(f"{_store.__path__[0]}/migrations"), "0001")
        migrate(connection)
        assert tables(connection) == created
    assert "results" in created[0]


def test_a_newer_store_is_refused(any_store):
    Store().close()
    with connected() as connection:
        connection.execute(version_table(connection).update().values(version_num="9999"))
    with pytest.raises(InputError, match="newer gradewell"):
        Store()


@pytest.fixture
def postgres(monkeypatch):
    with empty_store("postgres") as location:
        monkeypatch.setenv("GRADEWELL_STORE", location)
        yield location


def stamp_alembic(revision):
    sql("CREATE TABLE alembic_version (version_num varchar(32) PRIMARY KEY)")
    sql("INSERT INTO alembic_version VALUES (:revision)", revision=revision)


@pytest.mark.parametrize("theirs", ["ae1027a6acf", "0001", "0000"])
def test_another_applications_revision_is_left_alone(postgres, theirs):
    stamp_alembic(theirs)
    run_id = make_run()
    with Store() as store:
        assert store.runs.find(run_id).status == "completed"
    assert sql("SELECT * FROM alembic_version") == [(theirs,)]


def test_a_released_postgres_store_opens_with_its_runs(postgres):
    with connected() as connection:
        create_first_tables(Operations(MigrationContext.configure(connection)))
    stamp_alembic("0001")
    run_id = make_run()
    with connected() as connection:
        migrate(connection)
    with Store() as store:
        assert store.runs.find(run_id).status == "completed"


def test_another_applications_table_is_not_taken_over(postgres, monkeypatch):
    sql("CREATE TABLE files (id text)")
    with pytest.raises(InputError, match=r"a store needs: files\..*search_path=SCHEMA"):
        Store()
    sql("CREATE SCHEMA ours")
    monkeypatch.setenv("GRADEWELL_STORE", f"{postgres}?options=-csearch_path=ours")
    run_id = make_run()
    assert sql("SELECT id FROM ours.runs") == [(run_id,)]


def test_a_user_who_may_not_create_tables_is_told_so(postgres):
    sql("REVOKE CREATE ON SCHEMA public FROM PUBLIC")
    with pytest.raises(InputError, match="must be allowed to create"):
        Store(f"{postgres}?options=-crole=pg_monitor")


def test_a_latin1_database_is_refused_before_it_loses_a_run():
    with (
        empty_store("postgres", "ENCODING 'LATIN1' LOCALE 'C' TEMPLATE template0") as location,
        pytest.raises(InputError, match=r"is in LATIN1.*ENCODING 'UTF8'"),
    ):
        Store(location)


def test_a_name_too_long_for_a_key_is_bad_input(postgres):
    name = random.Random(0).randbytes(3000).hex()
    with pytest.raises(InputError, match="name is too long"):
        evaluate(data=[{"text": "a"}], evaluators={name: lambda text: 1})


def test_an_old_sqlite_is_named(monkeypatch):
    monkeypatch.setattr("sqlite3.sqlite_version_info", (3, 34, 1))
    with pytest.raises(InputError, match=r"needs 3\.35"):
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
    with pytest.raises(NoStoreError, match="There are no runs in"):
        Store("absent", create=False)
    assert not (tmp_path / "absent").exists()


def test_processes_create_and_write_one_store_at_once(any_store):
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


def test_runs_are_found_by_id_prefix_name_and_latest(any_store):
    for new, name in [("abc111", "nightly"), ("abc222", "nightly"), ("def333", "abc111")]:
        sql("UPDATE runs SET id = :new WHERE id = :old", new=new, old=make_run(name))
    expected = {"abc111": "abc111", "abc2": "abc222", "nightly": "abc222", "latest": "def333"}
    refused = {"abc": "Several runs", "nightl": 'mean "nightly"', "%": "no run", "": "no run"}
    with Store() as store:
        assert {text: store.runs.find(text).id for text in expected} == expected
        for text, message in refused.items():
            with pytest.raises(InputError, match=message):
                store.runs.find(text)


def test_only_its_owner_writes_to_a_run(any_store):
    with Store() as store:
        run = start_run(store, Owner.new())
        with pytest.raises(StoreError, match="taken over"):
            store.results.save(run, Owner.new(), [StepResult(0, 0, "size", "{}")])
        assert next(store.results.rows(run)).outcomes == [{}]


def test_a_run_that_slept_past_its_lease_keeps_no_stale_summary(any_store):
    owner = Owner("another-host", 1, "token")
    with Store() as store:
        run = start_run(store, owner)
        assert run.status == "running"
        sql("UPDATE runs SET heartbeat_at = :then", then=time.time() - 3600)
        asleep = store.runs.find(run.id)
        assert asleep.status == "interrupted"
        store.runs.keep_summary(asleep, "partial")
        store.runs.release(
            run, owner, "completed", rows_done=1, stop_reason=None, usage={}, aggregates={}
        )
        assert store.runs.find(run.id).summary is None


@pytest.mark.parametrize("odd", ["a\0b", "\ud83d", "%s %(a)s :a ? '\" \\ 雪🙂"])
def test_any_text_can_be_kept_and_found_again(any_store, odd):
    evaluators = {"own": lambda text: {f"size {odd}": 1, "said": text}}
    named = {"evaluation_name": odd, "description": odd, "tags": {odd: odd}}
    result = evaluate(data=[{"text": odd, odd: 1}], evaluators=evaluators, **named)
    assert result["rows"][0]["outputs.own.said"] == odd.replace("\ud83d", "\ufffd")
    with Store() as store:
        run = store.runs.find(odd)
        assert run.id == result.run_id
        store.labels.save(run, odd, [Label(0, 1, note=odd, labeller=odd)])
        store.labels.save(run, odd, [Label(0, 2, note=odd, labeller=odd)])
        assert [label.value for label in store.labels.of(run, odd)] == [2]
        assert store.library.add("evaluator", "kept", {"use": "bleu"}, note=odd)[1]
        for find in (store.runs.find, lambda name: store.library.versions("dataset", name)):
            with pytest.raises(InputError, match="There is no"):
                find(odd + "x")


def test_a_run_is_paused_resumed_served_from_the_cache_and_deleted(any_store, judge):
    rows = [{"response": f"Answer {number}."} for number in range(12)]
    fluency = FluencyEvaluator({"base_url": judge.url, "model": "m"})
    options = {"data": rows, "evaluators": {"f": fluency}, "concurrency": 1}
    with pytest.warns(UserWarning, match="paused"):
        paused = evaluate(**options, token_budget=1)
    assert 0 < len(judge.requests) < len(rows)
    resumed, again = evaluate(**options, resume=paused.run_id), evaluate(**options)
    assert resumed["metrics"]["f.fluency"] == again["metrics"]["f.fluency"] == 5
    with Store() as store:
        assert len(judge.requests) == store.replies.count() == len(rows)
        for run, rows_left in zip(store.runs.recent(), (len(rows), 0), strict=True):
            store.labels.save(run, "f.fluency", [Label(0, 4)])
            store.runs.delete(run)
            assert sql("SELECT count(*) FROM dataset_rows") == [(rows_left,)]
        assert store.replies.clear() == len(rows)
    assert sql("SELECT run_key FROM results") == []
    assert sql("SELECT count(*) FROM labels") == [(2,)]


@pytest.mark.parametrize(
    "form",
    [
        "postgresql://nobody:{}@{}/absent",
        "postgresql://nobody@{1}/absent?password={0}",
        "postgresql://nobody:a@{}@{}/absent",
        "postgresql://nobody:a/{}@{}/absent",
        "postgresql://nobody:{}@{}x/absent",
        "postgresql://nobody:{}@{}/absent?unknown=1",
        "mysql://nobody:{}@{}/absent",
    ],
)
def test_a_password_is_in_no_error(form):
    if not (server := os.environ.get("GRADEWELL_TEST_POSTGRES")):
        pytest.skip("needs a PostgreSQL server's URL in GRADEWELL_TEST_POSTGRES")
    url = sa.make_url(server)
    with pytest.raises(InputError) as refusal:
        Store(form.format(PASSWORD, f"{url.host}:{url.port or 5432}"))
    assert PASSWORD not in "".join(traceback.format_exception(refusal.value))


@pytest.mark.parametrize("any_store", ["postgres"], indirect=True)
def test_a_password_is_in_no_hint(any_store, write_rows):
    url = sa.make_url(any_store)
    password = url.password or PASSWORD
    store = url.set(password=password).render_as_string(hide_password=False)
    data = write_rows([{"response": "a", "ground_truth": "a"}])
    for arguments, status in [(["run", data, "-e", "f1_score"], 0), (["show", "absent"], 2)]:
        command = [sys.executable, "-m", "gradewell", *arguments, "--store", store]
        done = subprocess.run(command, capture_output=True, text=True)
        assert done.returncode == status
        assert f":{password}@" not in done.stdout + done.stderr


def test_a_write_that_fails_leaves_nothing_behind(any_store):
    with Store() as store:
        run = start_run(store, owner := Owner.new())
        batch = [StepResult(0, 0, "size", "{}")]
        with pytest.raises(StoreError, match=r"(?i)not.null constraint"):
            store.results.save(run, owner, batch, [("key", None, None)])
        assert store.results.reach(run) == 0


def test_connections_that_the_server_closed_are_replaced(any_store):
    if "://" not in any_store:
        pytest.skip("SQLite has no server")
    run_id = make_run()
    with Store() as store:
        assert sql(
            "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity "
            "WHERE datname = current_database() AND pid != pg_backend_pid()"
        )
        assert store.runs.find("latest").id == run_id


def test_which_runs_used_a_dataset(any_store):
    with Store() as store:
        like = store.runs.find(make_run())
        for name, used in zip("abcde", ("a_b@1", "axb@1", "a_b@2", "a_b@11", "a_b@1"), strict=True):
            spec = structs.replace(like.spec, versions={"data": used})
            store.runs.create(spec, like.dataset_key, None, name=name, description=None, tags={})
        version, _ = add_dataset(store, "a_b", [{"query": "When?"}], None)
        assert [run.name for run in store.library.uses("dataset", version)] == ["e", "a"]
        assert store.library.uses("evaluator", version) == []


@pytest.mark.skipif(os.name != "posix", reason="reads POSIX modes")
@pytest.mark.parametrize("folder_exists", [False, True])
def test_a_new_store_is_its_owners_alone(folder_exists, tmp_path):
    folder = tmp_path / "runs"
    if folder_exists:
        folder.mkdir()
        folder.chmod(0o755)
    mask = os.umask(0)
    try:
        with Store(folder):
            modes = {file.name: file.stat().st_mode & 0o777 for file in folder.glob("*.db*")}
    finally:
        os.umask(mask)
    assert modes == {f"gradewell.db{ending}": 0o600 for ending in ("", "-wal", "-shm")}
    assert folder.stat().st_mode & 0o777 == (0o755 if folder_exists else 0o700)


def test_nested_rows_that_release_0_1_stored_are_used_again_only_in_their_own_order():
    with Store() as store, load_dataset([{"steps": {"b": 1, "a": 2}}]) as old:
        old.exact_hash = lambda: old.version  # the name that it had then
        key = store.datasets.add(old)
        for steps, is_same in (({"b": 1, "a": 2}, True), ({"a": 2, "b": 1}, False)):
            with load_dataset([{"steps": steps}]) as again:
                found = store.datasets.add(again)
            assert (found == key, again.version) == (is_same, old.version)
            assert list(next(store.datasets.rows(found))["steps"]) == list(steps)
