import threading

import pytest

from gradewell import evaluate
from gradewell._core.errors import noting_warnings, warn
from gradewell._store import Store

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def test_a_run_keeps_what_it_was_warned_of_when_planned_and_when_run(gradewell):
    def length(response):
        warn("A prompt was sent with a gap in it.")
        return len(response)

    fixed = {"length": {"column_mapping": {"response": "answer"}}}
    rows = [{"answer": "yes"}, {"answer": "no"}]
    result = evaluate(data=rows, evaluators={"length": length}, evaluator_config=fixed)
    evaluate(data=[{"response": "a", "ground_truth": "a"}], evaluators={"f1": "f1_score"})
    with Store() as store:
        clean, warned = (run.spec.warnings for run in store.runs.recent())
    assert clean == []
    assert [text[:44] for text in warned] == [
        'response is mapped to the fixed text "answer',
        "A prompt was sent with a gap in it.",
    ]
    assert "Warning: A prompt was sent with a gap" in gradewell("show", result.run_id).err


def test_only_a_few_warnings_are_noted_and_none_of_another_thread():
    with noting_warnings(["0"]) as noted:
        other = threading.Thread(target=warn, args=["elsewhere"])
        other.start()
        other.join()
        for number in range(100):
            warn(str(number))
    assert noted == [str(number) for number in range(20)]


def test_a_kept_warning_is_brief_and_holds_no_secret(monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", key := "k3y-Zq81mmTrw0-77aa")

    def length(response):
        warn(f"{key} {response}")
        return len(response)

    evaluate(data=[{"response": "long " * 10_000}], evaluators={"length": length})
    with Store() as store:
        [kept] = store.runs.find("latest").spec.warnings
    assert (len(kept), key in kept, "long long" in kept) == (2001, False, True)
