"""One judged evaluator at 200 ms latency under a quota, untuned, beside its peers.

    python benchmarks/quota.py [--rows 400] [--kind sliding] [--hint seconds] [--azure-python PATH]

A provider that allows a burst at the start can give more than 100% of its quota.
"""

import mock_provider
from harness import spread
from judged import (
    IN_FLIGHT,
    Trial,
    judge_parser,
    run_azure,
    run_bare,
    run_gradewell,
    warm_up,
)

_AZURE_DEFAULT_WORKERS = 10


def main() -> None:
    parser = judge_parser(__doc__, rows=400)
    parser.add_argument("--quota", type=int, default=20, help="requests a second")
    parser.add_argument("--kind", choices=mock_provider.QUOTA_KINDS, default="bucket")
    parser.add_argument("--burst", type=int, default=0, help="of the bucket; one second's if 0")
    parser.add_argument("--hint", choices=mock_provider.HINTS, default="ms")
    options = parser.parse_args()
    rows = options.rows
    provider = {name: getattr(options, name) for name in ("quota", "kind", "burst", "hint")}
    warm_up()
    results: dict[str, list[Trial]] = {}
    for _ in range(options.repeats):
        with mock_provider.running(**provider) as origin:
            trials = {
                "gradewell": (ours := run_gradewell(origin, rows, None)),
                f"gradewell, {IN_FLIGHT}": run_gradewell(origin, rows, IN_FLIGHT),
                f"bare loop, {IN_FLIGHT}": run_bare(origin, ours.bodies),
            }
            for workers in (_AZURE_DEFAULT_WORKERS, IN_FLIGHT) if options.azure_python else ():
                trial = run_azure(options.azure_python, origin, rows, workers)
                trials[f"Azure SDK, {workers}"] = trial
        for name, trial in trials.items():
            results.setdefault(name, []).append(trial)
    for name, runs in results.items():
        pairs = zip(results["gradewell"], runs, strict=True)
        print(
            f"{name:16} {spread((run.rate / options.quota for run in runs), '.0%')} of the quota; "
            f"{spread((run.requests / rows for run in runs), '.2f')} requests a row; "
            f"{spread((1 - run.scored / rows for run in runs), '.1%')} of rows lost; "
            f"gradewell's rate is {spread((a.rate / b.rate for a, b in pairs), '.2f')} times this"
        )


if __name__ == "__main__":
    main()
