import asyncio

import pytest

from gradewell import InputError, RunStoppedError, evaluate
from gradewell._core.loops import run_blocking
from gradewell._models.local import loading
from gradewell._models.local.embeddings import DEFAULT_MODEL
from gradewell._models.local.encoders import Classifier, Embedder
from gradewell._models.local.serving import Served


def cosines(pairs, model="local"):
    grader = {
        "type": "text_similarity",
        "input": "{{item.a}}",
        "reference": "{{item.b}}",
        "evaluation_metric": "cosine",
        "embedding_model": model,
    }
    result = evaluate(data=[{"a": a, "b": b} for a, b in pairs], evaluators={"c": grader})
    return [row["outputs.c.score"] for row in result["rows"]]


def test_rows_share_a_batch_and_one_rows_fault_costs_only_that_row():
    batches = []

    def invert(numbers):
        batches.append(len(numbers))
        return [1 / number for number in numbers]

    async def all_at_once(served):
        return await asyncio.gather(*map(served, (1, 0, 4)), return_exceptions=True)

    first, second, third = run_blocking(all_at_once(Served(invert)))
    assert (first, type(second), third) == (1, ZeroDivisionError, 0.25)
    assert batches[0] == 3


def test_without_the_extra_the_error_says_what_to_install(monkeypatch):
    monkeypatch.setattr(loading, "is_installed", lambda: False)
    with pytest.raises(InputError, match=r"gradewell\[local\]"):
        cosines([("a", "b")])


@pytest.mark.local
def test_embeddings_see_meaning_where_no_word_is_shared():
    near, far = cosines([("A kitten naps.", text) for text in ("The cat sleeps.", "Taxes rose.")])
    assert near > 0.5 > far


@pytest.mark.local
def test_the_end_of_a_long_text_counts():
    opening = "The committee met and read the minutes. " * 80
    endings = ("Whales sing in the deep ocean. " * 80, "Bake the bread until golden. " * 80)
    sea, bread = cosines([(opening + ending, "Whales in the sea") for ending in endings])
    assert sea > bread + 0.2


@pytest.mark.local
def test_windows_cover_every_word():
    words = [f"w{number}" for number in range(700)]
    windows = Embedder(DEFAULT_MODEL).windows(" ".join(words), 100)
    assert len(windows) > 7
    assert set(words) <= {word for window in windows for word in window.split()}


@pytest.mark.local
def test_a_folder_that_holds_no_model_stops_the_run(tmp_path):
    with pytest.raises(RunStoppedError, match="could not be loaded"):
        cosines([("a", "b")], f"local:{tmp_path}")


@pytest.mark.local
def test_a_model_without_a_trained_head_is_refused():
    with pytest.raises(RunStoppedError, match="random"):
        Classifier(DEFAULT_MODEL).logits(["Hello."])


@pytest.mark.local
def test_the_tokenizer_is_fetched_when_only_the_models_files_are_here(tmp_path, monkeypatch):
    import transformers

    transformers.AutoConfig.from_pretrained(DEFAULT_MODEL).save_pretrained(tmp_path)
    real = transformers.AutoTokenizer.from_pretrained

    def at_first_use(name, local_files_only=False):
        return real(tmp_path if local_files_only else name)

    monkeypatch.setattr(transformers.AutoTokenizer, "from_pretrained", at_first_use)
    assert loading._load(DEFAULT_MODEL, "AutoModel").tokenizer.tokenize("bread") == ["bread"]
