import itertools
import json
import random
import re
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given, settings, strategies as st

from gradewell import GradewellWarning, InputError, RunStoppedError, generate
from gradewell._core.chat import ChatReply
from gradewell.simulator._documents import Passage, split_passages
from gradewell.simulator._generation import Coverage, DistinctQuestions, read_pairs
from gradewell.testing import Fault


def pairs(*questions):
    return {"questions": [{"question": question, "answer": "So it is."} for question in questions]}


def writer():
    numbers = itertools.count()

    def write(request):
        count = int(re.search(r"Write (\d+) new", request.text)[1])
        return pairs(*(f"What is on shelf {next(numbers)}?" for _ in range(count)))

    return write


@pytest.mark.parametrize("n", [1, 7, 230])
def test_a_topic_gives_exactly_n_rows_in_small_batches(judge, n):
    judge.script = writer()
    rows = generate("shelves {{ count }}", n=n, model=judge.model_config)
    assert len({row["query"] for row in rows}) == len({row["id"] for row in rows}) == len(rows) == n
    assert list(rows[0]) == ["id", "query", "ground_truth"]
    for request in judge.requests:
        assert re.search(r"Write [1-5] new", request.text)
        assert "shelves {{ count }}\n</topic-" in request.text
        assert request.body["response_format"]["json_schema"]["strict"]


def test_repeats_are_replaced_and_the_model_sees_what_exists(judge):
    judge.script = [pairs("Why do chains rust?")] * 2 + [pairs("Which oil?", "Which tyre?")]
    rows = generate("bicycles", n=2, model=judge.model_config)
    assert [row["query"] for row in rows] == ["Why do chains rust?", "Which oil?"]
    assert "Why do chains rust?\n</existing-" in judge.requests[-1].text


@pytest.mark.parametrize(
    ("later", "cause"),
    [
        (pairs("Why do chains rust?"), "nothing new"),
        ("No JSON here.", "no JSON object"),
        (Fault.billing(), "Add credit"),
    ],
)
def test_a_shortfall_keeps_what_was_written_and_says_why(judge, later, cause):
    judge.script = [pairs("Why do chains rust?"), later]
    with pytest.warns(GradewellWarning, match=f"Only 1 of 20 .*{cause}"):
        assert len(generate("bicycles", model=judge.model_config)) == 1
    assert len(judge.requests) <= 20


@pytest.mark.parametrize(
    ("script", "message"),
    [(Fault.wrong_key(), "answered 401"), ("No JSON.", "No question was written")],
)
def test_no_question_at_all_is_an_error(judge, script, message):
    judge.script = script
    with pytest.raises(RunStoppedError, match=message):
        generate("bicycles", model=judge.model_config)


@pytest.fixture
def handbook():
    Path("docs/more").mkdir(parents=True)
    long = "\n\n".join(f"## Part {n}\n\n" + f"Rule {n} holds. " * 90 for n in range(12))
    Path("docs/long.md").write_text(long, encoding="utf-8")
    Path("docs/short.txt").write_text("The café opens at nine.", encoding="utf-16")
    Path("docs/more/index.md").write_text("Contents", encoding="utf-8")
    Path("docs/.private.md").write_text("Hidden", encoding="utf-8")
    return "docs"


def test_documents_get_equal_shares_and_verbatim_contexts(judge, handbook):
    judge.script = writer()
    Path("docs/scan.pdf").write_bytes(b"%PDF-1.4")
    with pytest.warns(GradewellWarning, match=r"Skipped 1 of 4 files:\s+\S+scan.pdf"):
        rows = generate(documents=[handbook, "docs/long.md"], n=12, model=judge.model_config)
    sources = ["docs/long.md", "docs/short.txt", "docs/more/index.md"]
    assert Counter(row["source"] for row in rows) == dict.fromkeys(sources, 4)
    contexts = {row["reference_context"] for row in rows if row["source"] == "docs/long.md"}
    assert len(contexts) == 4
    assert all(context in Path("docs/long.md").read_text("utf-8") for context in contexts)
    assert "The café opens at nine." in {row["reference_context"] for row in rows}


def test_other_documents_take_the_share_of_one_with_nothing_to_ask(judge, handbook):
    write = writer()
    judge.script = lambda request: pairs() if "\nContents\n" in request.text else write(request)
    rows = generate(documents=handbook, n=12, model=judge.model_config)
    assert Counter(row["source"] for row in rows) == {"docs/long.md": 6, "docs/short.txt": 6}


def test_a_seed_fixes_the_requests(judge, handbook):
    def requests(seed):
        judge.script, judge.requests = writer(), []
        generate(documents=handbook, n=6, model=judge.model_config, seed=seed)
        return sorted(json.dumps(request.body) for request in judge.requests)

    assert requests(1) == requests(1) != requests(2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"topic": " "}, "Give a topic"),
        ({"topic": "x", "n": 0}, "above zero"),
        ({"topic": "x", "n": 10**9}, "At most"),
        ({"documents": "nowhere"}, "does not exist"),
        ({"documents": ""}, "paths"),
        ({"documents": "."}, "no document"),
    ],
)
def test_bad_input_is_refused_before_any_call(judge, options, message):
    with pytest.raises(InputError, match=message):
        generate(model=judge.model_config, **options)
    assert not judge.requests


@pytest.mark.parametrize(
    "text",
    [
        'Here:\n```json\n{"questions": [{"question": "Why?", "answer": "42"}]}\n```',
        '[{"Question": "1. Why?", "Answer": 42}, {"question": "No answer?"}]',
        '<think>{"question": "A draft?", "answer": "x"}</think>{"query": "Why?", "answer": "42"}',
        '{"questions": [{"question": "Why?", "answer": "42"}, {"question": "Bro',
    ],
)
def test_replies_are_read_leniently(text):
    assert read_pairs(ChatReply(text)) == [("Why?", "42")]


@pytest.mark.parametrize(
    ("first", "second", "is_new"),
    [
        ("What's the fare to Oslo?", "what’s the FARE to oslo", False),
        ("In Oslo, what is the fare?", "What is the fare in Oslo?", False),
        ("How do I reset my password?", "How do I reset my passwords?", False),
        ("What was the fare in 2019?", "What was the fare in 2020?", True),
        ("How do I reset my password?", "How do I close my account?", True),
        ("渡轮几点出发？", "渡轮几点出发?", False),
        ("渡轮几点出发？", "车票多少钱？", True),
    ],
)
def test_near_duplicates(first, second, is_new):
    distinct = DistinctQuestions()
    assert (distinct.add(first), distinct.add(second)) == (True, is_new)


@settings(max_examples=40)
@given(st.lists(st.sampled_from(["word " * 70, "x" * 900, ". ", "\n", "\n\n", "\n\n# Title"])))
def test_passages_are_verbatim_bounded_and_lose_nothing(pieces):
    text = "".join(pieces * 3)
    passages = split_passages(text)
    assert all(passage in text and len(passage) <= 2000 for passage in passages)
    assert "".join("".join(passages).split()) == "".join(text.split())


def test_a_few_questions_come_from_all_over_a_long_document():
    coverage = Coverage({"book": [Passage(str(page), "") for page in range(100)]}, random.Random(0))
    pages = sorted(int(part.passage.text) for part in coverage.next_round(10))
    assert max(b - a for a, b in itertools.pairwise([*pages, pages[0] + 100])) <= 20
