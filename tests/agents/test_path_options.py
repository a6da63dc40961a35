import pytest

import gradewell as g
from gradewell._api.library import uncalled_evaluator
from gradewell._evaluators.entries import parse_entry


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ({"use": "task_adherence", "rubric": "a.prompty"}, "name no file"),
        ({"use": "protected_material", "corpus": "books"}, "name no file"),
        ({"use": "violence", "local_model": "models/a"}, "name no file"),
        ({"flow": "a"}, "name no file"),
        ({"use": "bleu", "flow": "a"}, 'no option "flow"'),
        ({"prompty": "system:\n{{ response }}", "rubric": "a.prompty"}, "rubric"),
    ],
)
def test_a_library_evaluator_names_no_path(entry, cause):
    with pytest.raises(g.InputError, match=cause):
        uncalled_evaluator(parse_entry("mine", entry))
