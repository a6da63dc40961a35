"""Whether a response is grounded in its context, by models that run in this process."""

import hashlib
import json
from importlib.resources import files
from typing import Any, NamedTuple

from gradewell._core.errors import InputError
from gradewell._evaluators.safety.local_grounding_nli import Doubter
from gradewell._evaluators.safety.local_grounding_signs import (
    Reading,
    Row,
    margin,
    probability,
    read,
)
from gradewell._models.local.loading import require_installed, resolved_name
from gradewell._models.local.serving import Served

NLI_MODEL = "MoritzLaurer/DeBERTa-v3-base-mnli-fever-anli"
EMBEDDING_MODEL = "sentence-transformers/all-MiniLM-L6-v2"

_CAVEAT = (
    "Local groundedness is a first screening, for English: against people's labels its balanced "
    "accuracy is about 0.89 on short replies, 0.73 on long answers and 0.69 on summaries."
)
_NAMED_CAVEAT = (
    "Local groundedness is a first screening, and its weights were fitted to another model, so its "
    "accuracy with {} is unknown."
)


class Grounding(NamedTuple):
    grounded: bool
    unsupported: list[str]  # sentences of the response, as written
    risk: float  # from 0 to 1; above 0.5 is not grounded


class LocalGrounding:
    """The default models, or only the NLI model that `model` names. Loaded at first use."""

    def __init__(self, model: str | None = None) -> None:
        if model is not None and not str(model).strip():
            raise InputError("The local model's name is empty. Name a hub model or a folder.")
        require_installed("Checking groundedness with a local model")
        nli = NLI_MODEL if model is None else resolved_name(model)
        embedding = EMBEDDING_MODEL if nli == NLI_MODEL else None
        fitted = files(__package__).joinpath("weights", "grounding.json").read_text("utf-8")
        self.name: str = f"local:{nli}"
        self.config: dict[str, Any] = {
            "model": nli,
            "embedding_model": embedding,
            "weights": hashlib.sha256(fitted.encode()).hexdigest()[:16],
        }
        self.caveat: str = _CAVEAT if nli == NLI_MODEL else _NAMED_CAVEAT.format(nli)
        self._weights: dict[str, float] = json.loads(fitted)["weights"]
        self._doubter = Doubter(nli, embedding)
        self._served = Served(self._check)

    async def check(self, query: str, response: str, context: str) -> Grounding:
        # Tokenizers refuse half of a surrogate pair, which JSON allows.
        texts = (text.encode(errors="replace").decode() for text in (query, response, context))
        return await self._served(Row(*texts))

    def _check(self, rows: list[Row]) -> list[Grounding]:
        return [self._verdict(readings) for readings in read(rows, self._doubter)]

    def _verdict(self, readings: list[Reading]) -> Grounding:
        margins = [(each.claim.sentence, margin(each, self._weights)) for each in readings]
        unsupported = list(dict.fromkeys(sentence for sentence, over in margins if over > 0))
        risk = max((probability(over) for _, over in margins), default=0.0)
        return Grounding(not unsupported, unsupported, risk)
