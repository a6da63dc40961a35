"""What a run would spend, from a sample of its rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import msgspec

from gradewell._core.scores import Usage
from gradewell._core.values import Fields
from gradewell._engine.plan import Plan
from gradewell._engine.rehearsal import rehearse
from gradewell._store import Store
from gradewell._store.library import Version

_BLOCKS = 20
_BLOCK_ROWS = 5


def spread_rows(store: Store, version: Version) -> list[Fields]:
    """A hundred rows at most, in short blocks from the dataset's start to its end."""
    total, key = version.content["rows"], version.dataset_key or 0
    stride = max(_BLOCK_ROWS, total / _BLOCKS)
    starts = (int(block * stride) for block in range(_BLOCKS))
    blocks = (store.datasets.lines(key, at, at + _BLOCK_ROWS) for at in starts if at < total)
    return [msgspec.json.decode(line) for block in blocks for line in block]


@dataclass(frozen=True)
class Spending:
    sampled: int  # the rows that it was worked out from
    steps: dict[str, Usage]  # of those that call a model, over all the runs
    uncounted: list[str]  # steps whose own code may call others

    @property
    def total(self) -> Usage:
        return Usage.total(self.steps.values())


def spending_of(plans: Sequence[Plan], total_rows: int, store: Store) -> Spending:
    """The plans hold a sample of `total_rows` rows."""
    steps: dict[str, Usage] = {}
    uncounted: dict[str, None] = {}
    for plan in plans:
        for step in rehearse(plan, lambda keys: list(store.replies.find(keys))).steps:
            if step.usage.calls or step.usage.cached_calls:
                steps.setdefault(step.name, Usage()).add(step.usage)
            if step.runs_user_code:
                uncounted[step.name] = None
    sampled = plans[0].dataset.row_count
    scaled = {name: _times(usage, total_rows / sampled) for name, usage in steps.items()}
    return Spending(sampled, scaled, list(uncounted))


def _times(usage: Usage, factor: float) -> Usage:
    counts = (usage.calls, usage.cached_calls, usage.prompt_tokens, usage.completion_tokens)
    calls, cached, prompt, completion = (round(count * factor) for count in counts)
    return Usage(calls, cached, prompt, completion, usage.cost and usage.cost * factor)
