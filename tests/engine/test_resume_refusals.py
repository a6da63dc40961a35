import functools
import operator
import runpy
from pathlib import Path

import pytest

from gradewell import FluencyEvaluator, ModelTarget, evaluate
from gradewell._core.errors import InputError

ROWS = [{"response": "one", "other": "two"}]
CODE = """
import dataclasses, time
LIMIT = 3
FLOOR = 7
API_KEY = "old-key"
STARTED = time.time()
UNUSED = 1
SEEN = []
calls = 0

def size(text):
    return len(text) / LIMIT

def plain(response, floor=FLOOR):
    global calls
    calls += 1
    SEEN.append((response, STARTED, API_KEY))
    return size(response)

def make(cut, words):
    count, seen, notes, warm = 0, [], {"rows": []}, False
    def check(response):
        nonlocal count, warm
        count, warm = count + 1, True
        seen.append(response)
        notes["rows"].append(response)
        return len(response) > cut and response in words
    return check

@dataclasses.dataclass
class Check:
    weights: dict
    author: str
    api_key: str
    calls: int = 0
    log: list = dataclasses.field(default_factory=list)
    def __call__(self, response):
        self.calls += 1
        self.log.append(response)
        return self.weights.get(response, 0) * size(self.author)

evaluators = {
    "plain": plain, "made": make(0.5, ["red"]), "object": Check({"one": 2}, "first", API_KEY)
}
"""


def load(name, code):
    Path(name).write_text(code, encoding="utf-8")
    return runpy.run_path(str(Path(name).resolve()))["evaluators"]


@pytest.mark.parametrize(
    ("old", "new", "name", "part"),
    [
        ("LIMIT = 3", "LIMIT = 4", "plain", "source"),
        ("FLOOR = 7", "FLOOR = 8", "plain", "source"),
        ("len(text) /", "len(text) *", "plain", "source"),
        ("0.5", "0.9", "made", "argument cut"),
        ('"red"', '"blue"', "made", "argument words"),
        ('"one": 2', '"one": 3', "object", "argument weights"),
        ('"first"', '"second"', "object", "argument author"),
    ],
)
def test_a_changed_evaluator_is_refused(old, new, name, part):
    run_id = evaluate(data=ROWS, evaluators=load("a.py", CODE)).run_id
    with pytest.raises(InputError, match=rf"the evaluator {name} has changed \(its {part}\)"):
        evaluate(evaluators=load("b.py", CODE.replace(old, new)), resume=run_id)


def test_state_keys_and_unused_code_are_no_change():
    used = load("a.py", CODE)
    first = evaluate(data=ROWS, evaluators=used)
    edited = CODE.replace("old-key", "new-key").replace("UNUSED = 1", "UNUSED = 2")
    for evaluators in (used, load("b.py", edited)):
        assert evaluate(evaluators=evaluators, resume=first.run_id)["rows"] == first["rows"]


class Banned:
    """It hands its list to another function, and it keeps a counter and a cache."""

    def __init__(self, words, calls=0, cache=None):
        self.words, self.calls, self.cache = words, calls, cache or {}

    def __call__(self, response):
        self.calls += 1
        return self.cache.setdefault(response, operator.contains(self.words, response))


def test_an_edited_argument_is_refused_and_what_runs_changed_is_not():
    banned = Banned(["one"])
    call = {"data": [{"response": "one"}, {"response": "two"}], "evaluators": {"banned": banned}}
    evaluate(**call)
    call["resume"] = evaluate(**call).run_id  # which began with a used object
    assert (banned.calls, banned.cache) == (4, {"one": True, "two": False})

    banned.words.append("two")
    for edited in (banned, Banned(["one", "two"])):
        with pytest.raises(InputError, match=r"banned has changed \(its argument words\)"):
            evaluate(**call | {"evaluators": {"banned": edited}})
    banned.words.pop()
    for same in (banned, Banned(["one"])):
        assert evaluate(**call | {"evaluators": {"banned": same}}).status == "completed"


def test_other_data_judges_rubrics_and_mappings_are_refused(judge):
    def fluency(config=None, **options):
        return {"f": FluencyEvaluator(judge.model_config | (config or {}), **options)}

    Path("own.prompty").write_text("---\nname: own\n---\nuser:\n{{ response }}", encoding="utf-8")
    call = {"data": ROWS, "evaluators": fluency()}
    call["resume"] = evaluate(**call).run_id
    mapping = {"f": {"column_mapping": {"response": "${data.other}"}}}
    for change, message in [
        ({"data": ROWS * 2}, "the data has changed"),
        ({"data": ROWS * 2, "evaluators": None}, "the data has changed"),
        ({"evaluators": fluency({"model": "another"})}, "its judge"),
        ({"evaluators": fluency(rubric="own.prompty")}, "its rubric"),
        ({"evaluators": fluency(threshold=5)}, "its metric"),
        ({"evaluator_config": mapping}, "the mapping of f"),
    ]:
        with pytest.raises(InputError, match=message):
            evaluate(**call | change)
    assert evaluate(**call | {"evaluators": fluency({"api_key": "new"})}).status == "completed"
    assert len(judge.requests) == 1


def test_the_judge_inside_an_evaluator_counts(judge):
    def made_with(model):
        fluency = FluencyEvaluator(judge.model_config | {"model": model})
        return {"own": lambda response: fluency(response=response)}

    run_id = evaluate(data=ROWS, evaluators=made_with("one")).run_id
    assert evaluate(evaluators=made_with("one"), resume=run_id).status == "completed"
    with pytest.raises(InputError, match="the evaluator own has changed"):
        evaluate(evaluators=made_with("two"), resume=run_id)


APP = "def ask(response):\n    if response in CRASHES: raise KeyError\n    return 'old'\nCRASHES = "


def crashed_run(gradewell, write_rows, crashes):
    """A run of a target that crashes on these rows. It is then mended."""
    Path("app.py").write_text(f"{APP}{crashes!r}")
    data = write_rows([{"response": "a"}, {"response": "b"}])
    gradewell("run", data, "--target", "app.py:ask")
    Path("app.py").write_text(f"{APP}''".replace("old", "new"))


@pytest.mark.filterwarnings("ignore::gradewell.GradewellWarning")
def test_a_changed_target_keeps_its_old_answers_only_on_request(gradewell, write_rows):
    crashed_run(gradewell, write_rows, "b")
    refused = gradewell("resume", "latest", "--retry-errors")
    assert refused.code == 2
    assert "the target has changed (its source)" in refused.err
    allowed = gradewell("resume", "latest", "--retry-errors", "--allow-changed-target")
    assert (allowed.code, "The target was changed during the run" in allowed.err) == (0, True)
    assert [row["outputs.output"] for row in evaluate(resume="latest")["rows"]] == ["old", "new"]


def test_a_target_that_never_answered_may_be_mended(gradewell, write_rows):
    crashed_run(gradewell, write_rows, "ab")
    done = gradewell("resume", "latest", "--retry-errors")
    assert (done.code, "Warning" in done.err) == (0, False)
    assert [row["outputs.output"] for row in evaluate(resume="latest")["rows"]] == ["new", "new"]


def test_a_changed_argument_or_prompt_of_a_target_is_named(judge):
    def ask(response, words):
        return words[0]

    for make, part in [
        (lambda word: functools.partial(ask, words=[word]), "its argument words"),
        (lambda word: ModelTarget(judge.model_config, prompt=word + "{{other}}"), "its prompt"),
    ]:
        run_id = evaluate(data=ROWS, target=make("one")).run_id
        with pytest.raises(InputError, match=rf"the target has changed \({part}\)"):
            evaluate(data=ROWS, target=make("two"), resume=run_id)
