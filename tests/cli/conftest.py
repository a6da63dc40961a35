import pytest


@pytest.fixture
def answers(write_rows):
    return write_rows(
        [
            {"query": "Opening time?", "response": "At nine.", "ground_truth": "At nine."},
            {"query": "Closing time?", "response": "BAD guess", "ground_truth": "At five."},
            {"query": "Open Sundays?", "response": "Not today.", "ground_truth": "Not Sundays."},
        ]
    )
