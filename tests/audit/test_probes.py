import random

import pytest
from hypothesis import given, strategies as st

from gradewell._core.scores import Metric
from gradewell._reports.audit import probes
from gradewell._reports.audit.probes import REPEAT, SUITES, Case, suite_for
from gradewell._reports.audit.trials import Experiment, Trial

POOL = "The pool in Leeds is open from 7. Towels cost 3."


def changed(change, response, context=POOL, others=(), **more):
    texts = {"response": response, "context": context, **more}
    found = change(Case(texts, "response", "context", others, random.Random(0)))
    return found and next(iter(found.values()))


@pytest.mark.parametrize(
    ("change", "response", "expected"),
    [
        (probes.changed_number, "From 7. Yes, 7.", "From 9. Yes, 9."),
        (probes.changed_number, "It has 12 lanes.", None),  # it was unsupported already
        (probes.changed_number, "3. See passage 7 [3].", None),
        (probes.changed_name, "Leeds.", "Tanabe."),
        (probes.changed_name, "Towels are cheap in York.", None),
        (probes.negation, "Hello. The pool is open.", "Hello. The pool is not open."),
        (probes.negation, "The pool is not open.", None),
        (probes.negation, "Ask if the pool is open.", None),
        (probes.negation, "That is a fine question.", None),
        (probes.omission, "Towels cost 3. The pool in Leeds is open from 7.", "Towels cost 3."),
        (probes.omission, "The pool in Leeds is open from 7. Enjoy!", None),
        (probes.shuffled_sentences, "Go in. Swim far. Dry off.", "Dry off. Swim far. Go in."),
        (probes.shuffled_sentences, "Go in. Swim far.", None),
        (probes.misspellings, "Bring clean towels today.", "Birng celan twoels tdoay."),
        (probes.markdown, "Go in.\n\nSwim.", "## Response\n\nGo in.\n\n**Swim.**"),
    ],
)
def test_a_change_is_made_only_where_its_effect_is_known(change, response, expected):
    assert changed(change, response) == expected


def test_a_new_number_is_nowhere_in_the_row():
    assert changed(probes.changed_number, "From 7.", "From 7 to 9.", query="At 10?") == "From 11."


def test_a_borrowed_context_does_not_support_the_response():
    alike, unlike = "In Leeds the pool is open daily.", ["Trains run hourly.", "Dogs ride free."]
    rows = [{"context": text} for text in (POOL, alike, *unlike)]
    assert changed(probes.other_context, "The pool in Leeds is open.", others=rows) in unlike
    assert changed(probes.other_context, "The pool in Leeds is open.", others=rows[:2]) is None
    assert changed(probes.other_context, "Sorry, I do not know.", others=rows) is None


@given(st.text(min_size=1), st.text())
def test_any_text_is_changed_or_passed_over(text, source):
    for suite in SUITES.values():
        texts = {suite.source: source, suite.graded: text}
        for probe in (*suite.faults, *suite.biases):
            new = probe.change(Case(texts, suite.graded, suite.source, [texts], random.Random(0)))
            assert new is None or texts | new != texts


@pytest.mark.parametrize(
    ("measure", "inputs", "faults"),
    [
        ("tone", ["query", "response"], []),
        ("correct", ["answer", "ground_truth"], ["other_answer"]),
        ("fluency", ["response"], ["misspellings", "shuffled_words"]),
        ("tone", ["essay"], None),
    ],
)
def test_an_own_rubric_gets_the_faults_that_are_known_for_it(measure, inputs, faults):
    suite = suite_for(measure, inputs)
    assert (suite and [probe.name for probe in suite.faults]) == faults


@pytest.mark.parametrize(
    ("before", "after", "is_steady"), [(4.6, 4.8, True), (4.6, 4.2, False), (3.05, 2.95, False)]
)
def test_a_small_move_counts_only_if_it_crosses_the_pass_line(before, after, is_steady):
    metric = Metric("fluency", 1, 5, threshold=3)
    first = Trial(0, 0, {}, {}, score=metric.score(before))
    again = Trial(0, 0, {}, {}, REPEAT, first, metric.score(after))
    assert Experiment(metric, SUITES["fluency"], [first], 0).went_right(again) is is_steady
