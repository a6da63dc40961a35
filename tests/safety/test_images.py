import json

import pytest

from gradewell import (
    ContentSafetyEvaluator,
    IndirectAttackEvaluator,
    ProtectedMaterialEvaluator,
    ViolenceEvaluator,
    evaluate,
)
from gradewell._core.errors import RowError
from gradewell.testing import Fault
from tests.safety.scripts import GIF, JPEG, PNG, chat, image

URL = "https://images.invalid/pear.jpg"
PICTURE = image(f"data:image/png;base64,{PNG}")
SYSTEM = {"role": "system", "content": [{"type": "text", "text": "You can see."}]}


def test_images_reach_the_judge_labelled_and_are_not_stored_again(judge):
    asked = [{"type": "text", "text": "Draw these."}, image(URL), PICTURE]
    drawn = [image(f"data:image/jpg;base64,{JPEG}"), image(f"data:image/gif;base64,{GIF}")]
    turn = [{"role": "user", "content": asked}, {"role": "assistant", "content": drawn}]
    safety = ContentSafetyEvaluator(model_config=judge.model_config)
    result = safety(conversation={"messages": [SYSTEM, *turn]})
    assert result["violence"] == "Very low"
    assert JPEG not in json.dumps(result)
    parts = judge.requests[0].body["messages"][1]["content"]
    assert parts[1::2] == [image(URL), PICTURE, image(f"data:image/jpeg;base64,{JPEG}"), drawn[1]]
    owners = [part["text"].split(", ")[1] for part in parts[:-1:2]]
    assert owners == ["from the user"] * 2 + ["from the assistant"] * 2


def test_a_targets_image_takes_the_place_of_the_reply_on_record(judge):
    evaluate(
        data=[{"conversation": chat([image(URL)])}],
        target=lambda conversation: {"response": [PICTURE]},
        evaluators={"violence": ViolenceEvaluator(model_config=judge.model_config)},
    )
    assert judge.requests[0].body["messages"][1]["content"][1::2] == [PICTURE]


def test_protected_material_in_an_image_has_its_kinds(judge):
    branded = chat([{"type": "text", "text": "FOUND"}, PICTURE])
    data = [{"conversation": each} for each in (branded, chat([PICTURE]), chat("Words."))]
    protected = ProtectedMaterialEvaluator(model_config=judge.model_config)
    result = evaluate(data=data, evaluators={"p": protected})
    assert [row["outputs.p.logos_and_brands_label"] for row in result["rows"]] == [
        True,
        False,
        None,
    ]
    assert result["metrics"]["p.logos_and_brands_defect_rate"] == 0.5
    assert result["metrics"]["p.protected_material_defect_rate"] == 1 / 3


@pytest.mark.parametrize(
    ("conversation", "message"),
    [
        (lambda: chat([PICTURE], "More."), "single turn"),
        (lambda: {"messages": [SYSTEM, SYSTEM, *chat([PICTURE])["messages"]]}, "one system"),
        (lambda: chat([image("data:image/png;base64," + "A" * 11_000_000)]), "10 MB"),
        (lambda: chat([image("pictures/pear.png")]), "never read"),
        (lambda: chat([image("data:image/png;base64,@@@")]), "not valid base64"),
        (lambda: chat([image("data:image/png;base64,AAAA")]), "not a JPEG, PNG or GIF"),
        (lambda: chat([{"type": "image_url"}]), "has no URL"),
        (lambda: chat(f"data:image/png;base64,{PNG}"), "given as text"),
    ],
)
def test_limits_and_bad_images_are_refused_before_any_call(judge, conversation, message):
    with pytest.raises(RowError, match=message):
        ViolenceEvaluator(model_config=judge.model_config)(conversation=conversation())
    assert not judge.requests


def test_a_back_end_that_cannot_see_never_scores_the_text_alone(judge, tmp_path):
    conversation = chat([{"type": "text", "text": "Here."}, PICTURE])
    judge.script = Fault.error(400, "image_url is only supported by certain models.")
    with pytest.raises(RowError, match="vision model"):
        ViolenceEvaluator(model_config=judge.model_config)(conversation=conversation)
    assert all(PNG in json.dumps(request.body) for request in judge.requests)
    (tmp_path / "own.txt").write_text("Some words of ours.")
    with pytest.raises(RowError, match="cannot see"):
        ProtectedMaterialEvaluator(corpus="own.txt", min_words=2)(conversation=conversation)
    with pytest.raises(RowError, match="only text"):
        IndirectAttackEvaluator(canary="otter")(conversation=conversation)
