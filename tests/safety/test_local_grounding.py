"""The local groundedness back end: what it takes for a claim, where it looks, and its verdicts."""

import asyncio
import subprocess
import sys

import pytest
from hypothesis import given, strategies as st

from gradewell._core.errors import RunStoppedError
from gradewell._evaluators.safety.claims import Context, claims_of, pieces, root
from gradewell._evaluators.safety.local_grounding import NLI_MODEL, LocalGrounding
from tests.local_models import needs_local_models

SHOP = (
    "The Alpine tent costs $120 and weighs 3 kg. It is the second most waterproof tent we sell. "
    "The Ridge tent costs $250 and has no porch. Maria Lopez founded the firm in Oslo in 1998. "
    "Tom Becker runs the repair service. The shop shuts at 6 pm on weekdays. "
    "Customers may return items within 30 days for a full refund."
)
FILLER = " ".join(
    f"Shelf {n} of the warehouse holds boxes of spare tent pegs." for n in range(400, 1400)
)
LONG = f"{FILLER} {SHOP}"
ABOUT = "Tell me about the shop."
TRUE = [
    "The Alpine tent costs $120 and weighs 3 kg.",
    "The Ridge tent has no porch and costs $250.",
    "The firm was founded in Oslo by Maria Lopez.",
    "On weekdays the shop shuts at 6 pm.",
    "Items can be returned within 30 days.",
]
PARAPHRASES = [
    "You can get all your money back if you send a product back within 30 days.",
    "From Monday to Friday the store closes at six in the evening.",
    "The company was started by Maria Lopez.",
    "The price of the Alpine tent is 120 dollars.",
    "Repairs are managed by Tom Becker.",
    "The Ridge tent lacks a porch.",
]
FALSE = [
    "The Alpine tent is the most waterproof tent we sell.",
    "The Alpine tent costs $150.",
    "The Alpine tent costs $250.",
    "Tom Becker founded the firm in Oslo in 1998.",
    "Maria Lopez founded the firm in Bergen in 1998.",
    "The Ridge tent has a porch.",
    "Customers may not return items within 30 days for a full refund.",
    "The Alpine tent comes with a lifetime warranty.",
    "The Ridge tent is blue.",
    "Shipping is free.",
    "The shop opens at 6 pm on weekdays.",
]
ANSWERS = [
    ("How much does the Alpine tent cost?", "$120.", "$250."),
    ("Who founded the firm?", "Maria Lopez", "Tom Becker"),
    ("Where was the firm founded?", "Oslo.", "Paris."),
    ("Does the Ridge tent have a porch?", "No.", "Yes."),
    ("Can I return an item?", "Yes, you can.", "No, you can't."),
]
NO_CLAIMS = [
    "",
    "Hello! How can I help you today?",
    "Great question! I hope this helps. Let me know if you need anything else.",
    "I'm sorry, but the context doesn't say how much it weighs.",
    "The passages do not provide information on the warranty.",
    "There is no mention of a warranty in the document.",
    "I couldn't find that in the provided documents.",
    "I don't know. Please contact support for more details.",
    "I apologize for the confusion. Let me check that for you.",
    "Unable to answer based on the given passages.",
]
TEXTS = st.lists(st.sampled_from([*"\n .?:,1*é東", "Tent", "yes", " but ", "1. "])).map("".join)


@pytest.mark.parametrize("response", NO_CLAIMS)
def test_courtesies_questions_and_declining_are_not_claims(response):
    assert claims_of(ABOUT, response) == []


@pytest.mark.parametrize(
    ("response", "statements"),
    [
        ("The context does not say, but it costs $500.", ["it costs $500."]),
        ("Thanks for asking, the tent costs $500.", ["the tent costs $500."]),
        ("It costs $500, but is that too much?", ["It costs $500"]),
        ("According to the passage, it is red.", ["it is red."]),
        ("The price does not include tax.", ["The price does not include tax."]),
        ("Here are the steps:\n1. Mix it.\n2. **Bake** it.", ["Mix it.", "Bake it."]),
        ("The tent is\nred and light.", ["The tent is red and light."]),
        ("Sure! $120.", ['The answer to "How much?" is $120.']),
        ("No, it isn't.", ['The answer to "How much?" is No.']),
    ],
)
def test_what_is_checked(response, statements):
    assert [claim.statement for claim in claims_of("Hi. How much?", response)] == statements


def test_a_yes_before_other_sentences_is_a_claim_too():
    statements = [claim.statement for claim in claims_of("Is it red?", "Yes. It is light.")]
    assert statements == ['The answer to "Is it red?" is Yes.', "It is light."]


@given(TEXTS, TEXTS)
def test_a_claim_quotes_the_response_as_written(query, response):
    assert all(claim.sentence in response for claim in claims_of(query, response))


@given(TEXTS, st.integers(1, 5))
def test_pieces_lose_no_word(text, size):
    parts = [part.split() for part in pieces(text, size)]
    assert [word for part in parts for word in part] == text.split()
    assert all(0 < len(part) <= size for part in parts)


def test_numbers_match_however_they_are_written():
    assert (root("1,200.00"), root("Two"), root("100")) == ("1200", "2", "100")


def test_evidence_is_short_and_comes_from_anywhere_in_the_context():
    evidence = Context(LONG).evidence("Maria Lopez set up a firm with 400 boxes.")
    assert "Maria Lopez founded the firm" in evidence
    assert "Shelf 400 " in evidence
    assert len(evidence.split()) <= 100


def test_importing_needs_no_torch():
    code = f"import sys, {LocalGrounding.__module__}; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def check_all(rows, model=None):
    async def together():
        local = LocalGrounding(model)
        return await asyncio.gather(*(local.check(*row) for row in rows))

    return asyncio.run(together())


@needs_local_models
@pytest.mark.parametrize("context", [SHOP, LONG], ids=["short", "at the end of 10,000 words"])
def test_plain_cases(context):
    right = [(ABOUT, response) for response in TRUE + PARAPHRASES + NO_CLAIMS]
    right += [(query, answer) for query, answer, _ in ANSWERS]
    wrong = [(ABOUT, response) for response in FALSE]
    wrong += [(query, answer) for query, _, answer in ANSWERS]
    results = check_all([(query, response, context) for query, response in right + wrong])
    assert [r.unsupported for r in results] == [[]] * len(right) + [[text] for _, text in wrong]
    assert all(r.grounded == (not r.unsupported) == (r.risk <= 0.5) for r in results)


@needs_local_models
def test_one_false_sentence_among_true_ones_is_named():
    responses = [" ".join([*TRUE, false, *PARAPHRASES]) for false in ["", *FALSE]]
    results = check_all([(ABOUT, response, SHOP) for response in responses])
    assert [r.unsupported for r in results] == [[], *([false] for false in FALSE)]


@needs_local_models
def test_the_end_of_a_long_response_is_checked():
    (result,) = check_all([(ABOUT, " ".join([*TRUE * 200, FALSE[1]]), SHOP)])
    assert result.unsupported == [FALSE[1]]


@needs_local_models
def test_text_that_cannot_be_cut_at_spaces_is_read_in_windows():
    noise = "-".join(map(str, range(300)))
    rows = [(ABOUT, TRUE[0], f"Stock codes: {noise}\n{SHOP}"), (ABOUT, f"Call {noise}.", SHOP)]
    assert [result.grounded for result in check_all(rows)] == [True, False]


@needs_local_models
def test_odd_text_gets_a_verdict():
    rows = [("", TRUE[0], ""), ("\ud83d", TRUE[0], f"\ud83d [SEP] {SHOP}")]
    assert [result.grounded for result in check_all(rows)] == [False, True]


def copy_with_labels(folder, labels):
    from transformers import AutoModelForSequenceClassification, AutoTokenizer

    model = AutoModelForSequenceClassification.from_pretrained(NLI_MODEL)
    model.config.id2label = dict(enumerate(labels))
    model.save_pretrained(folder)
    AutoTokenizer.from_pretrained(NLI_MODEL).save_pretrained(folder)
    return str(folder)


@needs_local_models
def test_a_folder_is_read_by_its_own_labels(tmp_path):
    reversed_model = copy_with_labels(tmp_path, ["CONTRADICTION", "NEUTRAL", "ENTAILMENT"])
    rows = [(ABOUT, TRUE[0], SHOP), (ABOUT, "The Ridge tent has a porch.", SHOP)]
    assert [result.grounded for result in check_all(rows, reversed_model)] == [False, True]
    assert "unknown" in LocalGrounding(reversed_model).caveat


@needs_local_models
def test_a_classifier_that_is_not_for_nli_is_refused(tmp_path):
    model = copy_with_labels(tmp_path, ["negative", "neutral", "positive"])
    with pytest.raises(RunStoppedError, match="needs an NLI model"):
        check_all([(ABOUT, TRUE[0], SHOP)], model)
