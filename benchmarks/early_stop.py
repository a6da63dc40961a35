"""How many rows settle a gate on a pass rate, and how often the verdict is wrong.

Each trial is a file of 5,000 rows whose failures lie together, taken in a run's own order and
rounds. The rows counted are those that the run scores, with the round that is in flight.
"""

import numpy as np

from gradewell._core.spec import DataSpec, RunSpec
from gradewell._reports.drawing import Draw
from gradewell._reports.gates.early import round_ends
from gradewell._stats.sequences import LowerBound

ROWS, TRIALS = 5000, 1000
GATES = 0.2, 0.5, 0.7, 0.8, 0.9
DISTANCES = 500, 250, 100, 50, 10, 1  # in rows

DRAWS = [Draw(RunSpec(DataSpec("", str(n), ROWS, []), []), None, 1) for n in range(TRIALS)]
ORDERS = np.array([draw.order for draw in DRAWS])
ENDS = np.array(list(round_ends(ROWS)))


def trials(gate: float, passing: int) -> tuple[np.ndarray, float]:
    """The rows that each trial scores, and the share of wrong verdicts."""
    values = (passing > ORDERS).astype(float)
    passes, fails = (
        (~LowerBound(each, np.ones(ROWS), ROWS, DRAWS[0].alpha).shown_above(line)).sum(axis=1) + 1
        for each, line in ((values, gate), (1 - values, 1 - gate))
    )
    settling = np.searchsorted(ENDS, np.minimum(passes, fails))
    scored = ENDS[np.minimum(settling + 1, ENDS.size - 1)]
    is_wrong = ((passes < fails) != (passing >= gate * ROWS)) & (scored < ROWS)
    return scored, float(is_wrong.mean())


def main() -> None:
    print("gate  rate    median  90th  95th  within 10%  wrong")
    for distance in DISTANCES:
        for gate in GATES if distance == DISTANCES[0] else (0.5, 0.9):
            for passing in (round(gate * ROWS) + side * distance for side in (-1, 1)):
                scored, wrong = trials(gate, passing)
                median, p90, p95 = np.percentile(scored, [50, 90, 95], method="higher")
                print(
                    f"{gate:4.0%}  {passing / ROWS:7.2%} {median:5}  {p90:4}  {p95:4}  "
                    f"{(scored <= ROWS / 10).mean():10.1%}  {wrong:5.1%}"
                )


if __name__ == "__main__":
    main()
