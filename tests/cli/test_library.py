from pathlib import Path

import pytest

from gradewell import evaluate
from gradewell._store import Store

pytestmark = pytest.mark.usefixtures("any_store")


def rows(*responses):
    return [{"id": n, "response": text, "ground_truth": "yes"} for n, text in enumerate(responses)]


def test_a_dataset_keeps_every_version(gradewell, write_rows):
    def score(data):
        return evaluate(data=data, evaluators={"f1": "f1_score"})["metrics"]["f1.f1_score"]

    assert "faq@1" in gradewell("datasets", "add", "faq", write_rows(rows("yes", "yes"))).out
    assert "Unchanged" in gradewell("datasets", "add", "faq", "data.jsonl").out
    gradewell("datasets", "add", "faq", write_rows(rows("yes", "no", "no", "no")), "--note", "more")
    assert (score("faq@1"), score("dataset:faq")) == (1, 0.25)
    diff = gradewell("datasets", "diff", "faq@1", "faq@2").out
    assert "2 added, 0 removed, 1 changed, 1 unchanged" in diff

    assert "faq@3" in gradewell("datasets", "restore", "faq@1").out
    gradewell("run", "faq", "-e", "bleu")
    with Store() as store:
        assert store.runs.find("latest").spec.versions == {"data": "faq@3"}
    gradewell("delete", *(run["run_id"] for run in gradewell("runs", "--json").json))
    assert score("faq") == 1
    assert [each["version"] for each in gradewell("datasets", "faq", "--json").json] == [3, 2, 1]
    assert "The newest is faq@3" in gradewell("run", "faq@7", "-e", "bleu").err


def test_an_evaluator_keeps_every_version(gradewell, answers, judge):
    def instructions(name):
        gradewell(
            "run", answers, "-e", name, "--judge", "m", "--judge-url", judge.url, "--no-cache"
        )
        with Store() as store:
            return store.runs.find("latest").spec.versions, judge.requests[-1].text

    gradewell("evaluators", "copy", "fluency", "style.prompty")
    gradewell("evaluators", "add", "style", "style.prompty")
    file = Path("style.prompty")
    file.write_text(file.read_text("utf-8").replace("Examples", "Be strict.\nExamples"), "utf-8")
    gradewell("evaluators", "add", "style", file)
    assert "+Be strict." in gradewell("evaluators", "diff", "style@1", "style@2").out
    file.unlink()

    versions, text = instructions("style")
    assert (versions, "Be strict." in text) == ({"style": "style@2"}, True)
    assert gradewell("resume").code == 0
    gradewell("evaluators", "restore", "style@1")
    versions, text = instructions("style")
    assert (versions, "Be strict." in text) == ({"style": "style@3"}, False)
    assert instructions("style@2")[0] == {"style": "style@2"}
    assert "style@3" in gradewell("evaluators").out


@pytest.mark.parametrize(
    ("name", "entry", "message"),
    [
        ("bleu", "use: rouge", "built-in"),
        ("a/b", "use: rouge", "cannot be a name"),
        ("mine", "use: checks.py:length", "A library evaluator is"),
        ("mine", "{use: fluency, judge: {model: m, api_key: secret}}", "name only"),
        ("mine", "{type: string_check, input: a, reference: b, operation: nope}", "operation"),
    ],
)
def test_what_cannot_be_kept_is_refused(gradewell, name, entry, message):
    Path("entry.yaml").write_text(entry)
    assert message in gradewell("evaluators", "add", name, "entry.yaml").err


def test_an_evaluator_s_own_map_holds_in_python_too(gradewell):
    Path("mine.yaml").write_text("use: f1_score\nmap: {ground_truth: expected}\n", "utf-8")
    gradewell("evaluators", "add", "mine", "mine.yaml")
    data = [{"response": "yes", "expected": "yes", "other": "no"}]
    assert evaluate(data=data, evaluators={"m": "mine"})["metrics"]["m.f1_score"] == 1
    config = {"m": {"column_mapping": {"ground_truth": "${data.other}"}}}
    result = evaluate(data=data, evaluators={"m": "mine"}, evaluator_config=config)
    assert result["metrics"]["m.f1_score"] == 0
