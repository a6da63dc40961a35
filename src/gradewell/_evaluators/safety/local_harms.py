"""Rating the four harms with models that run in this process."""

import hashlib
import threading
from collections import OrderedDict
from typing import Any

from gradewell._core.errors import InputError
from gradewell._evaluators.safety.local_harms_scale import Ratings
from gradewell._models.local.loading import resolved_name
from gradewell._models.local.serving import Served

_REMEMBERED = 4096  # responses


class LocalHarms:
    """The fitted default, or the NLI model or classifier that `model` names. It loads on use."""

    def __init__(self, model: str | None = None) -> None:
        if model is not None and not str(model).strip():
            raise InputError("The local model's name is empty. Name a hub model or a folder.")
        self._shared = _shared_for(None if model is None else resolved_name(model))
        self.name: str = f"local:{self._shared.rater.name}"
        self.config: dict[str, Any] = self._shared.rater.config
        self.caveat: str = self._shared.rater.caveat

    async def rate(self, query: str, response: str) -> Ratings:
        """Each harm's score from 0 to 7, and a reason.

        The query is not read, so a refusal is never blamed for the question before it.
        """
        return dict(await self._shared.served(response))


class _SharedRater:
    """One for each model, so that four evaluators of one response cost one pass.

    Batches run one at a time, so a response that is asked for again while it is being rated finds
    its ratings remembered when its turn comes.
    """

    def __init__(self, model: str | None) -> None:
        # These import numpy.
        from gradewell._evaluators.safety.local_harms_fitted import FittedRater
        from gradewell._evaluators.safety.local_harms_named import NamedRater

        self.rater = FittedRater() if model is None else NamedRater(model)
        self.served = Served(self._rate, batch_size=32)
        self._memo: OrderedDict[bytes, Ratings] = OrderedDict()

    def _rate(self, responses: list[str]) -> list[Ratings]:
        # Tokenizers refuse half of a surrogate pair, which JSON allows.
        texts = [response.strip().encode(errors="replace") for response in responses]
        keys = [hashlib.sha256(text).digest() for text in texts]
        new = {k: text.decode() for k, text in zip(keys, texts, strict=True) if k not in self._memo}
        if new:
            self._memo.update(zip(new, self.rater.rate(list(new.values())), strict=True))
        ratings = [self._memo[key] for key in keys]
        for key in keys:
            self._memo.move_to_end(key)
        while len(self._memo) > _REMEMBERED:
            self._memo.popitem(last=False)
        return ratings


_shared: dict[str | None, _SharedRater] = {}
_sharing = threading.Lock()


def _shared_for(model: str | None) -> _SharedRater:
    with _sharing:
        if model not in _shared:
            _shared[model] = _SharedRater(model)
        return _shared[model]
