"""How often number_match reads GSM8K's worked solutions as their known answers say it should.

python -m benchmarks.number_match FOLDER [--split train]

FOLDER is grade_school_math/data of github.com/openai/grade-school-math (Cobbe et al., 2021).
"""

import argparse
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from gradewell import NumberMatchEvaluator

Case = tuple[str, str, bool]  # a response, its truth, and whether it is right
NOTE = re.compile(r"<<.*?>>")  # for a calculator


def read(file: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in file.read_text(encoding="utf-8").splitlines()]


def cases(folder: Path, split: str) -> Iterator[tuple[str, list[Case]]]:
    solutions = [row["answer"] for row in read(folder / f"{split}.jsonl")]
    parts = [(each, *NOTE.sub("", each).split("\n#### ")) for each in solutions]
    off_by_one = [(whole, str(int(answer.replace(",", "")) + 1)) for whole, _, answer in parts]
    yield "Whole solutions pass", [(whole, answer, True) for whole, _, answer in parts]
    yield "They fail against the answer plus 1", [(*each, False) for each in off_by_one]
    yield "Without the #### line, they pass", [(prose, answer, True) for _, prose, answer in parts]
    if split == "test":
        yield (
            "Models' solutions get the published verdict",
            [
                (each["solution"], row["ground_truth"], each["is_correct"])
                for row in read(folder / "example_model_solutions.jsonl")
                for each in row.values()
                if isinstance(each, dict)
            ],
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--split", choices=("train", "test"), default="test")
    parser.add_argument("--show", type=int, default=0, help="how many misses to print")
    options = parser.parse_args()
    match = NumberMatchEvaluator()
    for title, found in cases(options.folder, options.split):
        missed = [
            (response, truth)
            for response, truth, is_right in found
            if match(response=response, ground_truth=truth)["number_match"] != is_right
        ]
        agreed = len(found) - len(missed)
        print(f"{title}: {agreed:,} of {len(found):,} ({agreed / len(found):.1%})")
        for response, truth in missed[: options.show]:
            print(f"  {truth[-12:]!r}: {response[-90:]!r}")


if __name__ == "__main__":
    main()
