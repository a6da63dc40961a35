import subprocess
import sys
import unicodedata
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given, settings, strategies as st

from gradewell import BleuScoreEvaluator, MeteorScoreEvaluator, RougeScoreEvaluator, RougeType
from gradewell._core.errors import InputError
from gradewell._text.memo import Memo
from gradewell._text.metrics import bleu, f1, gleu, meteor, rouge
from gradewell._text.sentences import split_sentences
from gradewell._text.tokens import TOKENIZERS, summary_words, translation_tokens
from gradewell._text.wordnet import synonyms

seeded = settings(max_examples=150)
PROSE = [*" \n.,:;?!'()-", " ", " ", "The ", "a ", "ferry", "Pier", "runs", "isn't", " 12 "]
prose = st.lists(st.sampled_from(PROSE)).map(
    lambda pieces: "We sail at nine too " + "".join(pieces)
)


def scores(response, reference, tokenizer="default"):
    return [metric(response, reference, tokenizer) for metric in (f1, bleu, gleu, meteor)] + [
        value for name in list(RougeType) for value in rouge(response, reference, name, tokenizer)
    ]


@seeded
@given(st.text(), st.text(), st.sampled_from(TOKENIZERS))
def test_scores_are_floats_from_zero_to_one(first, second, tokenizer):
    for score in scores(first + second, second + " \ud83d", tokenizer):
        assert type(score) is float
        assert 0 <= score <= 1


@seeded
@given(prose, prose)
def test_the_tokenizers_agree_on_ascii_prose(first, second):
    assert scores(first, second) == scores(first, second, "azure")


@pytest.mark.parametrize("pair", [("", ""), ("word", ""), ("", "word"), (" \n", "word")])
def test_an_empty_side_scores_zero(pair):
    assert set(scores(*pair)) == {0.0}


@pytest.mark.parametrize(
    "text",
    [
        "Мы все очень любим этот город.",
        "نَحْنُ نُحِبُّ هذه المدينة القديمة كثيرًا؟",
        "हम इस शहर से प्यार करते।",
        "我们爱这城市。",
        "この町が好き。",
        "ฉันรักปู่ดี!",
        "우리는 이 오래된 도시를 정말 사랑한다.",
    ],
)
def test_identical_text_scores_as_in_english(text):
    english = "We all love this old town."
    assert scores(text, text) == scores(english, english)


@pytest.mark.parametrize(
    ("typeset", "plain"),
    [
        ("“It’s fine,” she said. ‘We can’t.’", "\"It's fine,\" she said. 'We can't.'"),
        ("Wait… a well‑known plan—or not", "Wait... a well-known plan--or not"),
        ("\ufeffone\u00a0two ﬁne soft\u00adly ＡＢ１", "one two fine softly AB1"),
        ("你好，世界！（三个）", "你好,世界!(三个)"),
        (unicodedata.normalize("NFD", "Un café à Séoul, 서울"), "Un café à Séoul, 서울"),
    ],
)
def test_typography_does_not_change_a_score(typeset, plain):
    assert scores(typeset, plain) == scores(plain, typeset) == scores(plain, plain)


def test_an_endless_run_of_marks_stays_in_its_word():
    assert len(summary_words("x" + "\u0301\u0316" * 30_000 + " y", "default")) == 2


def test_one_accent_does_not_switch_the_tokenizer():
    assert scores("Zoë can't pay $3.50, sadly.", "She can't pay $3.50.") == scores(
        "Zoe can't pay $3.50, sadly.", "She can't pay $3.50."
    )


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("नमस्ते दुनिया।", "नमस्ते दुनिया"),
        ("GPT4很好,3个", "gpt4 很 好 3 个"),
        ("น้ำดี", "น้ ำ ดี"),
        ("¿Qué? €5 • ✅", "qué 5 ✅"),
    ],
)
def test_words_of_other_scripts(text, words):
    assert summary_words(text, "default") == words.split()


def test_azure_keeps_the_sdks_treatment_of_other_text():
    assert " ".join(translation_tokens("naïve, it’s &lt;3", "azure")) == "na ï ve , it ’ s < 3"
    assert rouge("привет", "привет", "rouge1", "azure").f1 == 0
    assert f1("“the end", "“ end", "azure") == 1


def test_f1_ignores_case_punctuation_and_articles():
    assert f1("The U.S. won!", "us lost") == 0.5
    assert f1("the end", "the start") == 0


def test_meteor_matches_synonyms_between_stems():
    assert meteor("red car", "auto") == meteor("red car", "car") > 0
    assert meteor("big", "large") == 0


def test_synonyms_cover_inflections_and_unknown_words():
    assert {"go", "travel"} <= set(synonyms("went"))
    assert "auto" in synonyms("cars")
    assert synonyms("!") == synonyms("zzzz") == synonyms("ёж") == ()


@pytest.mark.parametrize(
    "sentences",
    [
        ["Dr. Lee met J. Smith at 3.30 today.", "Was it late?", "No!"],
        ['He said "stop."', "(We did.)", "Then\nwe left"],
        ["She lives in the U.S.", "The U.S. economy grew... slowly."],
        ["We chose plan B.", "Then step 2. follows."],
        ["他说：“好。”", "我们走吧！"],
        ["Это дом.", "यह घर है।", "هل هذا بيت؟"],
        [],
    ],
)
def test_sentences(sentences):
    assert split_sentences(" " + " ".join(sentences) + "\n") == sentences


@seeded
@given(st.text("aB1 \n.?!\"')-。”"))
def test_sentences_lose_nothing(text):
    sentences = split_sentences(text)
    assert all(sentences)
    assert "".join("".join(sentences).split()) == "".join(text.split())


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: BleuScoreEvaluator(tokenizer="nltk"), "one of default, azure, not 'nltk'"),
        (lambda: RougeScoreEvaluator("rouge9"), "one of rouge1, .* not 'rouge9'"),
        (lambda: MeteorScoreEvaluator(gamma=2), "gamma=2"),
        (lambda: MeteorScoreEvaluator(beta=float("nan")), "beta=nan"),
    ],
)
def test_bad_options_are_refused(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_a_memo_stays_within_its_budget_across_threads():
    memo = Memo(str.upper, budget=1000, size=len)
    words = [f"word{number % 500}" for number in range(5000)]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(memo.__getitem__, words)) == [word.upper() for word in words]
    assert 0 < len(memo) < 50
    assert memo["x" * 1000] == "X" * 1000
    assert "x" * 1000 not in memo


def test_f1_loads_nothing_heavy():
    script = """
import sys
from gradewell._text.metrics import f1
assert f1("a cat", "the cat") == 1
assert not {"rapidfuzz", "gradewell._text.wordnet"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
