import pytest

from gradewell._core.errors import InputError
from gradewell._server.evals import data_sources
from gradewell._server.evals.data_sources import ItemSchema


def test_references_within_the_schema_work_and_a_column_may_be_called_pattern():
    schema = ItemSchema(
        {"properties": {"pattern": {"$ref": "#/$defs/n"}}, "$defs": {"n": {"type": "integer"}}}
    )
    schema.check({"pattern": 1}, "Row 1")
    with pytest.raises(InputError, match=r"Row 2 does not fit .* pattern: 'x' is not of type"):
        schema.check({"pattern": "x"}, "Row 2")


@pytest.mark.parametrize(
    ("schema", "message"),
    [
        ({"$ref": "other.json"}, "nothing is fetched"),
        ({"$ref": "#/const", "const": {"pattern": "(a+)+$"}}, "cannot have pattern"),
        ({"patternProperties": {"a": {}}}, "cannot have pattern"),
        ({"type": "text"}, "no JSON Schema"),
        ({"$ref": "#"}, "loops"),
        ({"$ref": "#/$defs/gone"}, "which it lacks"),
    ],
)
def test_a_schema_that_cannot_be_checked_safely_is_refused(schema, message):
    with pytest.raises(InputError, match=message):
        ItemSchema(schema).check({"a": 1}, "Row 1")


def test_a_schema_that_would_take_for_ever_is_given_up(monkeypatch):
    monkeypatch.setattr(data_sources, "_SECONDS", 0.05)
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    doubling = {str(n): {"allOf": [{"$ref": f"#/$defs/{n + 1}"}] * 2, **dialect} for n in range(40)}
    with pytest.raises(InputError, match="takes too long"):
        ItemSchema({"$ref": "#/$defs/0", "$defs": doubling | {"40": {}}}).check({}, "Row 1")
