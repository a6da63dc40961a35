from pathlib import Path

import pytest

import gradewell as g

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

TABLE = "id,query,response,cost\n1,City?,Oslo,2\n2,Land?,Norway,3\n"


def length(response):
    return {"length": len(response)}


def last_row(line, **options):
    Path("data.csv").write_text(f"{TABLE}{line}\n")
    result = g.evaluate(data="data.csv", evaluators={"size": length}, **options)
    return result["rows"][-1], result["metrics"]["size.length"]


@pytest.mark.parametrize(
    "line",
    ["Total,,,5", ",Grand total:,,5", "Average cost,,,2.5", ",,,$5.00", "Summe,,,", ",,,(ms)"],
)
def test_a_row_of_totals_is_unscored_and_reported(line):
    with pytest.warns(UserWarning, match="1 of 3 rows.*a row of totals"):
        row, mean = last_row(line)
    assert mean == 5
    assert "a row of totals" in row["outputs.size.error"]


@pytest.mark.parametrize("line", ["3,Sea?,,1", "3,Total,,1", ",Total cost?,,1", "3,,,1"])
def test_an_empty_response_in_a_real_case_is_scored(line):
    row, mean = last_row(line)
    assert (row["outputs.size.length"], mean) == (0, pytest.approx(10 / 3))


def test_a_target_is_not_asked_about_the_totals():
    asked = []

    def target(query):
        asked.append(query)
        return {"response": "yes"}

    row, mean = last_row(",Total,,5", target=target)
    assert (sorted(asked), mean) == (["City?", "Land?"], 3)
    assert "a row of totals" in row["outputs.size.error"]
