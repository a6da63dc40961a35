"""How a sentence model makes one vector of its tokens' vectors, as its own files declare."""

import functools
from collections.abc import Callable
from typing import Any

from gradewell._core.errors import RunStoppedError
from gradewell._models.local.loading import loading_errors
from gradewell._models.local.revisions import PINNED, declared


def _at(states: Any, positions: Any) -> Any:
    return states[range(len(states)), positions]


def _sum(states: Any, weights: Any) -> Any:
    return (states * weights.unsqueeze(-1)).sum(1)


# Of the states and the attention mask. Length does not matter, and padding may be on either side.
_POOLINGS: dict[str, Callable[[Any, Any], Any]] = {
    "mean": _sum,
    "mean_sqrt_len": _sum,
    "weightedmean": lambda states, mask: _sum(states, mask.cumsum(1) * mask),
    "max": lambda states, mask: states.masked_fill(mask.unsqueeze(-1) == 0, -1e9).amax(1),
    "cls": lambda states, mask: _at(states, mask.argmax(1)),
    "lasttoken": lambda states, mask: _at(states, mask.cumsum(1).argmax(1)),
}


@functools.cache
def pooling_of(name: str) -> Callable[[Any, Any], Any]:
    """The mean, for a model that declares none."""
    if name in PINNED:
        return _sum
    with loading_errors(name):
        modules = declared(name, "modules.json") or []
        paths = {each["type"].rpartition(".")[2]: each["path"] for each in modules}
        config = declared(name, f"{paths.get('Pooling', '1_Pooling')}/config.json")
        modes = ["mean"] if config is None else _modes(config)
    others = sorted(paths.keys() - {"Transformer", "Pooling", "Normalize"})
    if others or len(modes) != 1 or modes[0] not in _POOLINGS:
        needs = f"a {others[0]} module" if others else f"the pooling {' + '.join(modes) or 'none'}"
        raise RunStoppedError(
            f'The local model "{name}" needs {needs}, which gradewell does not run. '
            "Name another, or serve it behind an embeddings API."
        )
    return _POOLINGS[modes[0]]


def _modes(config: dict[str, Any]) -> list[str]:
    """From `pooling_mode`, or from the older switches such as `pooling_mode_cls_token`."""
    named = config.get("pooling_mode") or [
        key.removeprefix("pooling_mode_")
        for key, is_on in ({"pooling_mode_mean_tokens": True} | config).items()
        if key.startswith("pooling_mode_") and is_on
    ]
    names = [named] if isinstance(named, str) else named
    return [name.removesuffix("_tokens").removesuffix("_token") for name in names]
