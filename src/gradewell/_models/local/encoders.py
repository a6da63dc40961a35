"""Running an encoder over many texts. These functions block; `serving` calls them off the loop."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gradewell._core.errors import RowError
from gradewell._models.local.loading import Loaded, load
from gradewell._models.local.pooling import pooling_of

Matrix = NDArray[np.float32]  # a row for each input

_TOKENS_IN_A_BATCH = {"cpu": 2048}
_TOKENS_ON_AN_ACCELERATOR = 32_768
_MOST_PADDING = 1.25


class Encoder:
    auto_class = "AutoModel"

    def __init__(self, name: str) -> None:
        self.name = name

    @property
    def loaded(self) -> Loaded:
        return load(self.name, self.auto_class)

    def count_tokens(self, text: str) -> int:
        return len(self._spans(text))

    def windows(self, text: str, size: int) -> list[str]:
        """Overlapping stretches of about `size` tokens that together cover all of the text."""
        spans = self._spans(text)
        if len(spans) <= size:
            return [text]
        count = -(-(len(spans) - size) // (size - size // 8)) + 1
        starts = (round(index * (len(spans) - size) / (count - 1)) for index in range(count))
        return [text[spans[start][0] : spans[start + size - 1][1]] for start in starts]

    def _spans(self, text: str) -> list[tuple[int, int]]:
        spans: list[tuple[int, int]] = self.loaded.tokenizer(
            text,
            add_special_tokens=False,
            return_offsets_mapping=True,
            split_special_tokens=True,
            verbose=False,
        )["offset_mapping"]
        return spans

    def run(
        self, inputs: Sequence[str] | Sequence[tuple[str, str]], read: Callable[[Any, Any], Any]
    ) -> Matrix:
        """`read` makes a tensor of the output and the attention mask. Nothing is cut off."""
        import torch

        tokenizer, model = self.loaded.tokenizer, self.loaded.model
        # A "[SEP]" in the user's text stays text.
        encoded = tokenizer(list(inputs), split_special_tokens=True, verbose=False)
        lengths = [len(ids) for ids in encoded["input_ids"]]
        if max(lengths) > self.loaded.most_tokens:
            raise RowError("context_overflow", f"{max(lengths)} tokens do not fit in {self.name}")
        rows: list[Any] = [None] * len(lengths)
        budget = _TOKENS_IN_A_BATCH.get(model.device.type, _TOKENS_ON_AN_ACCELERATOR)
        for indexes in _batches(lengths, budget):
            chosen = {key: [column[i] for i in indexes] for key, column in encoded.items()}
            batch = tokenizer.pad(chosen, return_tensors="pt", verbose=False).to(model.device)
            with torch.inference_mode():
                results = read(model(**batch), batch["attention_mask"]).float().cpu().numpy()
            for index, result in zip(indexes, results, strict=True):
                rows[index] = result
        return np.stack(rows)


def _batches(lengths: Sequence[int], budget: int) -> Iterator[list[int]]:
    """Inputs of like length go together, so that little is spent on padding."""
    batch: list[int] = []
    for index in sorted(range(len(lengths)), key=lengths.__getitem__):
        is_full = (len(batch) + 1) * lengths[index] > budget
        if batch and (is_full or lengths[index] > _MOST_PADDING * lengths[batch[0]] + 8):
            yield batch
            batch = []
        batch.append(index)
    yield batch


class Embedder(Encoder):
    def embed(self, texts: Sequence[str]) -> Matrix:
        """Unit vectors of texts that each fit in the model."""
        pool = pooling_of(self.name)
        vectors = self.run(texts, lambda output, mask: pool(output.last_hidden_state.float(), mask))
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)  # type: ignore[no-any-return]

    def embed_long(self, texts: Sequence[str], size: int) -> Matrix:
        """For each text, the mean of the vectors of its windows of `size` tokens."""
        windows = [self.windows(text, size) for text in texts]
        vectors = self.embed([window for group in windows for window in group])
        ends = np.cumsum([len(group) for group in windows])
        return np.stack([group.mean(axis=0) for group in np.split(vectors, ends[:-1])])


class Classifier(Encoder):
    auto_class = "AutoModelForSequenceClassification"

    @property
    def labels(self) -> list[str]:
        names = self.loaded.model.config.id2label
        return [str(names[index]).lower() for index in range(len(names))]

    def logits(self, inputs: Sequence[str] | Sequence[tuple[str, str]]) -> Matrix:
        """The labels' logits for each text, or each (premise, hypothesis) pair."""
        return self.run(inputs, lambda output, _: output.logits)
