import json
import subprocess
import sys
from pathlib import Path

import pytest

from gradewell import (
    CoherenceEvaluator,
    GradewellWarning,
    HttpTarget,
    InputError,
    ModelTarget,
    SimilarityEvaluator,
    TaskCompletionEvaluator,
    evaluate,
)
from gradewell.testing import Fault, ScriptedJudge

ROW = {"turns": ["One", "Two", "Three"], "ground_truth": "Three after 2"}


def counting(query, history):
    return f"{query} after {len(history) // 2}"


def said(row, role=None):
    messages = row["outputs.conversation"]["messages"]
    return [each["content"] for each in messages if role in (None, each["role"])]


def user(text):
    return {"role": "user", "content": text}


def bot(text):
    return {"role": "assistant", "content": text}


def test_turn_judges_score_every_turn_and_text_metrics_the_last_reply(judge):
    evaluators = {"f1": "f1_score", "c": CoherenceEvaluator(judge.model_config)}
    data = [ROW, {"query": "Alone", "ground_truth": "Alone after 0"}]
    result = evaluate(data=data, target=counting, evaluators=evaluators)
    played, single = result["rows"]
    assert said(played, "assistant") == ["One after 0", "Two after 1", "Three after 2"]
    assert (played["outputs.ended_by"], single["outputs.output"]) == ("script", "Alone after 0")
    assert [row["outputs.f1.f1_score"] for row in result["rows"]] == [1, 1]
    assert len(judge.requests) == 4
    again = evaluate(data=result, evaluators=evaluators, cache=False)
    assert (again["metrics"]["f1.f1_score"], len(judge.requests)) == (1, 8)


def test_a_judge_that_needs_the_truth_scores_the_last_reply(judge):
    evaluators = {"s": SimilarityEvaluator(judge.model_config)}
    [row] = evaluate(
        data=[ROW], target=lambda query, history: f"Re {query}", evaluators=evaluators
    )["rows"]
    [request] = judge.requests
    assert (row["outputs.s.similarity"], "Re Three" in request.text) == (5, True)


def test_each_name_has_its_usual_shape_and_nothing_gives_the_answer_away():
    seen = []

    def app(**given):
        seen.append(given)
        return {"response": "Ok", "context": "Found."}

    turns = ["One", {"content": "Two", "context": "A leaflet."}, "Later"]
    evaluate(data=[ROW | {"turns": turns, "plan": "pro"}], target=app, repeats=2, concurrency=1)
    earlier = [user("One"), bot("Ok")]
    noted = [user("One"), bot("Ok") | {"context": "Found."}, user("Two") | turns[1]]
    assert seen[1] == {
        "plan": "pro",
        "query": "Two",
        "question": "Two",
        "context": "A leaflet.",
        "history": earlier,
        "chat_history": earlier,
        "messages": [*earlier, user("Two")],
        "conversation": {"messages": noted},
        "session_id": seen[0]["session_id"],
    }
    assert len({each["session_id"] for each in seen}) == 2


@pytest.mark.parametrize("cell", [json.dumps(ROW["turns"]), repr(ROW["turns"])])
def test_a_cell_may_hold_the_list_as_text_and_a_broken_one_fails_its_row(cell):
    with pytest.warns(GradewellWarning, match="turns must be a list of the user's messages"):
        rows = evaluate(data=[{"turns": cell}, {"turns": cell[:-3]}], target=counting)["rows"]
    assert said(rows[0], "user") == ROW["turns"]


@pytest.mark.parametrize("turns", [3, [1, 2], "[1, 2]", [user("Hi"), bot("Hello")], [user("Hi")]])
def test_other_things_called_turns_stay_plain_data(turns):
    [row] = evaluate(data=[{"query": "Q", "turns": turns}], target=lambda query: query)["rows"]
    assert (row["outputs.output"], "outputs.conversation" in row) == ("Q", False)


def test_a_target_that_names_the_column_is_given_it_whole():
    [row] = evaluate(data=[ROW], target=lambda turns: " ".join(turns))["rows"]
    assert row["outputs.output"] == "One Two Three"


def test_a_target_with_no_memory_gets_a_warning():
    with pytest.warns(GradewellWarning, match="neither the history nor a session"):
        evaluate(data=[ROW], target=lambda query: query)


@pytest.mark.parametrize(("prompt", "last"), [(None, "Two"), ("Q: {{query}}", "Q: Two")])
def test_a_model_is_sent_the_chat_and_its_tokens_are_summed(prompt, last):
    with ScriptedJudge("Noted.") as model:
        target = ModelTarget(model.model_config, system="Be brief.", prompt=prompt)
        result = evaluate(data=[{"turns": ["One", "Two"]}], target=target)
    assert model.requests[1].body["messages"][1:] == [user("One"), bot("Noted."), user(last)]
    assert result["rows"][0]["outputs.total_tokens"] == result.usage["target"].total_tokens == 220


def test_calls_of_all_turns_are_seen_and_a_mapped_reply_is_found():
    def agent(query, history):
        return {"text": "Done", "tool_calls": [{"name": query, "arguments": {}, "output": "ok"}]}

    grader = {"type": "string_check", "input": "{{item.query}}", "reference": "cancel"}
    result = evaluate(
        data=[{"turns": ["find", "cancel"], "expected_tool_calls": ["find", "cancel"]}],
        target=agent,
        evaluators={"m": "tool_call_match", "g": grader | {"name": "g", "operation": "eq"}},
        evaluator_config={"default": {"column_mapping": {"response": "${target.text}"}}},
    )
    [row] = result["rows"]
    assert said(row) == ["find", None, "ok", "Done", "cancel", None, "ok", "Done"]
    assert (row["outputs.m.tool_call_match"], row["outputs.g.passed"]) == (1, True)


def test_an_empty_reply_is_an_answer():
    [row] = evaluate(data=[ROW], target=lambda query, history: "")["rows"]
    assert said(row, "assistant") == ["", "", ""]


def test_a_failed_turn_is_named_and_a_retry_goes_on_from_it(tmp_path):
    log, down = tmp_path / "log", tmp_path / "down"

    def app(query, history):
        with log.open("a") as file:
            file.write(f"{query} ")
        if query == "Two" and down.exists():
            raise ValueError("down")
        return counting(query, history)

    down.touch()
    options = {"data": [ROW], "target": app, "evaluators": {"f1": "f1_score"}}
    with pytest.warns(GradewellWarning):
        failed = evaluate(**options)
    assert failed["rows"][0]["outputs.error"].startswith("exception: turn 2: ValueError: down")
    assert said(failed["rows"][0]) == ["One", "One after 0", "Two"]
    down.unlink()
    mended = evaluate(**options, resume=failed["run_id"], retry_errors=True)
    assert (mended["metrics"]["f1.f1_score"], log.read_text()) == (1, "One Two Two Three ")


def test_a_cap_pauses_between_turns_and_no_turn_is_paid_for_twice():
    with ScriptedJudge("Noted.") as model:
        options = {"data": [ROW], "target": ModelTarget(model.model_config)}
        with pytest.warns(GradewellWarning, match="token_budget"):
            paused = evaluate(**options, token_budget=230)
        assert len(model.requests) == 2
        result = evaluate(**options, resume=paused["run_id"])
    assert (len(model.requests), result["rows"][0]["outputs.total_tokens"]) == (3, 330)


TASK = {"task": "Book a table", "persona": "In a hurry"}


@pytest.mark.parametrize(
    ("script", "asked", "ending"),
    [
        (["For two", {"task_done": True}], ["Hi", "For two"], "task_done"),
        (["For two", "At six", {"task_done": True}], ["Hi", "For two", "At six"], "task_done"),
        (["Again"], ["Hi", "Again", "Again"], "max_turns"),
    ],
)
def test_a_model_plays_the_user_after_the_script(judge, script, asked, ending):
    def app(**given):
        assert not given.keys() & {"task", "persona", "turns"}
        return "Yes?"

    judge.script = 1
    with ScriptedJudge(script) as model:
        result = evaluate(
            data=[TASK | {"turns": ["Hi"]}],
            target=app,
            evaluators={"t": TaskCompletionEvaluator(judge.model_config)},
            simulate=model.model_config,
            max_turns=3,
        )
    [row] = result["rows"]
    assert (said(row, "user"), row["outputs.ended_by"]) == (asked, ending)
    assert all(text in model.requests[0].text for text in (*TASK.values(), "Yes?"))
    assert (row["outputs.t.task_completion"], asked[-1] in judge.requests[0].text) == (1, True)
    assert result.usage["simulated user"].calls == len(model.requests) == len(asked)
    assert result.usage["target"].calls == 0


def test_the_judge_plays_the_user_unless_another_is_named(judge):
    judge.script = 1
    evaluators = {"t": TaskCompletionEvaluator(judge.model_config)}
    [row] = evaluate(data=[TASK], target=counting, evaluators=evaluators, simulate=True)["rows"]
    assert (len(said(row)), row["outputs.ended_by"], len(judge.requests)) == (2, "task_done", 3)


def test_a_simulators_failure_is_not_the_apps():
    with (
        ScriptedJudge(["Hi", Fault.error(400, "No.")]) as model,
        pytest.warns(GradewellWarning) as warnings,
    ):
        result = evaluate(
            data=[TASK | {"ground_truth": "x"}],
            gates=["errors<=0%", "target.errors<=0%"],
            target=counting,
            evaluators={"f1": "f1_score"},
            simulate=model.model_config,
        )
    [row] = result["rows"]
    assert [gate.passed for gate in result.gates] == [False, True]
    assert row["outputs.error"].startswith("simulator: turn 2: rejected")
    assert row["outputs.f1.error"].startswith("simulator: turn 2")
    assert said(row) == ["Hi", "Hi after 0"]
    texts = [str(each.message) for each in warnings]
    assert texts[0].startswith("The simulated user failed in 1 conversation")
    assert not any(text.startswith("The target") for text in texts)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"data": [ROW], "simulate": True}, 'needs a "task"'),
        ({"simulate": True}, "needs a model"),
        ({"max_turns": 3}, "limits a simulated user"),
        ({"simulate": True, "target": None, "evaluators": {"f": "f1_score"}}, "needs a target"),
    ],
)
def test_what_cannot_be_simulated_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        evaluate(**{"data": [TASK], "target": counting} | options)


KILLED = """
import os
from pathlib import Path

def answer(query, earlier, session=""):
    with open("log", "a") as log:
        print(query, session, file=log)
    if query == "Three" and not Path("killed").exists():
        Path("killed").touch()
        os.kill(os.getpid(), 9)
    return f"{query} after {earlier}"

def by_history(query, history):
    return answer(query, len(history) // 2)

SESSIONS = {}

def by_session(query, session_id):
    SESSIONS[session_id] = SESSIONS.get(session_id, -1) + 1
    return answer(query, SESSIONS[session_id], session_id)
"""


@pytest.mark.parametrize(
    ("app", "again", "sessions"), [("by_history", ["Three"], 0), ("by_session", ROW["turns"], 2)]
)
def test_a_kill_in_mid_conversation_resumes(gradewell, write_rows, app, again, sessions):
    Path("killed_app.py").write_text(KILLED, encoding="utf-8")
    command = ["run", write_rows([ROW]), "--target", f"killed_app.py:{app}", "-e", "exact_match"]
    assert subprocess.run([sys.executable, "-m", "gradewell", *command], check=False).returncode
    result = evaluate(resume="latest")
    calls = [line.split(" ") for line in Path("log").read_text(encoding="utf-8").splitlines()]
    assert [query for query, _ in calls] == [*ROW["turns"], *again]
    assert len({session for _, session in calls if session}) == sessions
    assert said(result["rows"][0], "assistant") == ["One after 0", "Two after 1", "Three after 2"]


def test_an_endpoint_gets_the_session_and_history_in_its_templates():
    with ScriptedJudge("Noted.") as server:
        target = HttpTarget(
            f"{server.url}/chat/completions?session={{{{session_id}}}}",
            body={"messages": "{{messages}}", "earlier": "{{history}}"},
            output={"response": "choices[0].message.content"},
        )
        [row] = evaluate(data=[{"turns": ["One", "Two"]}], target=target)["rows"]
    earlier = [user("One"), bot("Noted.")]
    assert server.requests[1].body == {"messages": [*earlier, user("Two")], "earlier": earlier}
    assert {each.path.partition("=")[2] for each in server.requests} == {row["outputs.session_id"]}


@pytest.mark.parametrize("fault", [Fault.dropped_connection(), Fault.error(504, "Late.")])
def test_a_session_never_hears_a_turn_twice(fault):
    with ScriptedJudge(["Noted.", fault, "Noted."]) as server:
        target = HttpTarget(
            f"{server.url}/chat/completions",
            body={"messages": "{{messages}}", "user": "{{session_id}}"},
            output={"response": "choices[0].message.content"},
        )
        with pytest.warns(GradewellWarning, match="turn 2: .* not sent again"):
            evaluate(data=[ROW], target=target)
    assert [len(each.body["messages"]) for each in server.requests] == [1, 3]


def test_a_dry_run_counts_what_the_longest_conversations_take(gradewell, write_rows, judge):
    judge.script = lambda request: (
        f"Message {len(judge.requests)}" if "You play" in request.text else 5
    )
    with ScriptedJudge(lambda request: f"Reply {len(model.requests)}") as model:
        command = [
            *("run", write_rows([TASK, ROW]), "-e", "coherence", "--simulate", "--max-turns", 2),
            *("--model", "app", "--model-url", model.url, "--judge", "j", "--judge-url", judge.url),
        ]
        forecast = gradewell(*command, "--dry-run", "--json").json
        assert judge.requests == model.requests == []
        assert gradewell(*command).code == 0
    calls = {step["name"]: step["usage"]["calls"] for step in forecast["steps"]}
    assert calls == {"target": 5, "coherence": 5, "simulated user": 3}
    assert (len(model.requests), len(judge.requests), forecast["is_at_most"]) == (5, 8, True)
    # Its prompts quote four earlier replies of its own and three of the user's, at 100 tokens each.
    assert 700 < forecast["steps"][0]["usage"]["prompt_tokens"] < 800


def test_a_simulated_run_resumes_from_the_store_with_the_same_user():
    with ScriptedJudge("Again") as model, ScriptedJudge("Noted.") as app:
        options = {"data": [TASK], "target": ModelTarget(app.model_config)}
        options["simulate"] = model.model_config
        with pytest.warns(GradewellWarning, match="token_budget"):
            run = evaluate(**options, max_turns=3, token_budget=350)["run_id"]
        with pytest.raises(InputError, match="its max_turns, has changed"):
            evaluate(**options, max_turns=4, resume=run)
        [row] = evaluate(resume=run, token_budget=10_000)["rows"]
    assert (len(said(row)), len(app.requests), len(model.requests)) == (6, 3, 4)


def test_the_examples_forgetful_app_asks_again_and_its_twin_books():
    example = Path(__file__).parents[2] / "examples" / "conversation" / "eval.yaml"
    forgetful, attentive = evaluate(config=example)
    keys = ("outputs.exact_match.exact_match", "outputs.tool_call_match.tool_call_match")
    assert {row[key] for row in attentive["rows"] for key in keys} == {1}
    for row in forgetful["rows"]:
        is_short = len(row["inputs.turns"]) < 3
        assert [row[key] for key in keys] == [is_short] * 2
        assert row["outputs.response"].endswith("?") != is_short
