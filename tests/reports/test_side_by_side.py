from hypothesis import given, strategies as st

from gradewell._reports.render.side_by_side import MOST_CHARACTERS, marked


def marks(before, after):
    return [[piece.text for piece in side if piece.is_marked] for side in marked(before, after)[:2]]


def test_only_the_words_that_differ_are_marked():
    assert marks("It ships in 3 days.", "It ships free in two weeks.") == [
        ["3 days"],
        ["free", "two weeks"],
    ]
    assert marks("Yes, it is. Ask us.", "No, it is. Ask us. We help.") == [
        ["Yes"],
        ["No", "We help."],
    ]
    assert marks("東京は晴れです", "大阪は晴れです") == [["東京"], ["大阪"]]


def test_what_marks_cannot_show_is_said():
    texts = "On the dot.", "Please write to the help desk, which is open on Sunday."
    assert marks(*texts) == [[], []]
    assert "few words" in marked(*texts).note
    assert "spacing" in marked("a b", "a\n b").note


def test_of_long_texts_the_first_difference_is_shown():
    texts = ["word " * 500_000 + middle + " word" * 500_000 for middle in ("old", "new")]
    assert marks(*texts) == [["old"], ["new"]]
    assert sum(len(piece.text) for piece in marked(*texts).after) == MOST_CHARACTERS + 2


@given(*[st.text("ab <&\n\x1c語é\u0301")] * 2)
def test_the_pieces_are_the_texts(before, after):
    sides = marked(before, after)[:2]
    assert ["".join(piece.text for piece in side) for side in sides] == [before, after]
