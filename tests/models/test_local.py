import asyncio
import json

import pytest

from gradewell import (
    AzureOpenAIGrader,
    GroundednessProEvaluator,
    InputError,
    RunStoppedError,
    ViolenceEvaluator,
    evaluate,
)
from gradewell._core.loops import run_blocking
from gradewell._models.local import loading, revisions
from gradewell._models.local.embeddings import DEFAULT_MODEL
from gradewell._models.local.encoders import Classifier, Embedder
from gradewell._models.local.pooling import pooling_of
from gradewell._models.local.serving import Served


def cosine(model):
    return {
        "type": "text_similarity",
        "input": "{{item.a}}",
        "reference": "{{item.b}}",
        "evaluation_metric": "cosine",
        "embedding_model": model,
    }


def cosines(pairs, model="local"):
    result = evaluate(data=[{"a": a, "b": b} for a, b in pairs], evaluators={"c": cosine(model)})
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

    def at_first_use(name, revision, local_files_only=False):
        return real(tmp_path) if local_files_only else real(name, revision=revision)

    monkeypatch.setattr(transformers.AutoTokenizer, "from_pretrained", at_first_use)
    assert loading._load(DEFAULT_MODEL, "AutoModel").tokenizer.tokenize("bread") == ["bread"]


@pytest.mark.filterwarnings("ignore::gradewell.GradewellWarning")
@pytest.mark.parametrize("evaluator", [ViolenceEvaluator, GroundednessProEvaluator])
def test_every_model_that_our_weights_were_fitted_to_is_pinned(monkeypatch, evaluator):
    monkeypatch.setattr(loading, "is_installed", lambda: True)
    recorded = evaluator(backend="local").config["model revision"]
    assert len(recorded) == 2
    assert recorded.items() <= revisions.PINNED.items()


def test_new_weights_in_a_folder_make_another_grader(monkeypatch, tmp_path):
    monkeypatch.setattr(loading, "is_installed", lambda: True)

    def config(weights, wrap):
        (tmp_path / "model.safetensors").write_text(weights)
        revisions._revision.cache_clear()  # as in a new process
        return AzureOpenAIGrader(grader_config=wrap(cosine(f"local:{tmp_path}"))).config

    def in_multi(grader):
        return {"type": "multi", "graders": {"near": grader}, "calculate_output": "near"}

    for wrap in (dict, in_multi):
        assert config("old", wrap) == config("old", wrap) != config("new", wrap)


@pytest.mark.local
def test_a_name_on_the_hub_is_recorded_and_loaded_as_a_commit():
    commit = revisions.PINNED[DEFAULT_MODEL]
    named = f"{DEFAULT_MODEL}@{commit}"
    assert revisions.located(named) == (DEFAULT_MODEL, commit)
    assert len(revisions.revision_of(f"{DEFAULT_MODEL}@main")) == len(commit)
    pair = [("A kitten naps.", "The cat sleeps.")]
    assert cosines(pair, f"local:{named}") == pytest.approx(cosines(pair))


def declare(folder, pooling, *others):
    (folder / "1_Pooling").mkdir()
    (folder / "1_Pooling/config.json").write_text(json.dumps(pooling))
    kinds = enumerate(["Transformer", "Pooling", *others])
    modules = [{"type": f"sentence_transformers.models.{k}", "path": f"{n}_{k}"} for n, k in kinds]
    (folder / "modules.json").write_text(json.dumps(modules))


@pytest.mark.parametrize(
    ("pooling", "others", "needs"),
    [
        ({"pooling_mode": "cls"}, ["Dense"], "a Dense module"),
        ({"pooling_mode_mean_tokens": True, "pooling_mode_max_tokens": True}, [], r"mean \+ max"),
        ({"pooling_mode": "median"}, [], "median"),
    ],
)
def test_a_pooling_that_we_lack_is_refused(tmp_path, pooling, others, needs):
    declare(tmp_path, pooling, *others)
    with pytest.raises(RunStoppedError, match=needs):
        pooling_of(str(tmp_path))


@pytest.mark.local
@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize(
    ("switch", "expected"),
    [
        ("cls_token", [1, -2]),
        ("lasttoken", [3, -4]),
        ("max_tokens", [3, -2]),
        ("mean_tokens", [4, -6]),
        ("weightedmean_tokens", [7, -10]),
    ],
)
def test_each_pooling_leaves_out_the_padding(tmp_path, side, switch, expected):
    import torch

    declare(tmp_path, {"pooling_mode_mean_tokens": False, f"pooling_mode_{switch}": True})
    states, mask = torch.tensor([[[1.0, -2], [3, -4], [9, 9]]]), torch.tensor([[1, 1, 0]])
    if side == "left":
        states, mask = states.roll(1, 1), mask.roll(1, 1)
    assert pooling_of(str(tmp_path))(states, mask).tolist() == [expected]


@pytest.mark.local
def test_a_model_is_pooled_as_it_declares(tmp_path):
    import torch

    loaded, texts = Embedder(DEFAULT_MODEL).loaded, ["A kitten naps.", "The old cat sleeps."]
    folder = tmp_path / "model"
    loaded.model.save_pretrained(folder)
    loaded.tokenizer.save_pretrained(folder)
    declare(folder, {"pooling_mode": "cls"}, "Normalize")
    batch = loaded.tokenizer(texts, padding=True, return_tensors="pt").to(loaded.model.device)
    first = loaded.model(**batch).last_hidden_state[:, 0].float()
    expected = torch.cosine_similarity(*first, dim=0).item()
    assert cosines([texts], f"local:{folder}") == pytest.approx([expected], abs=0.01)
    assert abs(cosines([texts])[0] - expected) > 0.05
