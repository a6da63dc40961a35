"""Loading a model from the Hugging Face hub or a folder, on the best device that there is."""

import importlib.util
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gradewell._core.errors import InputError, RunStoppedError, missing_extra
from gradewell._models.local.revisions import located

_FEWEST_WORDS = 10  # in a real vocabulary

_loaded: dict[tuple[str, str], "Loaded"] = {}
_loading = threading.Lock()


@dataclass(frozen=True)
class Loaded:
    tokenizer: Any
    model: Any
    most_tokens: int  # in one input, special tokens included


def is_installed() -> bool:
    return all(importlib.util.find_spec(name) for name in ("torch", "transformers"))


def require_installed(purpose: str) -> None:
    if not is_installed():
        raise InputError(missing_extra(purpose, "local"))


def resolved_name(name: str | os.PathLike[str]) -> str:
    """A folder's full path, or else the hub's name as it is."""
    folder = Path(name).expanduser()
    return str(folder.resolve()) if folder.is_dir() else os.fspath(name)


def load(name: str, auto_class: str) -> Loaded:
    """Once in a process. It blocks, the first time perhaps for a download."""
    with _loading:
        if (name, auto_class) not in _loaded:
            with loading_errors(name):
                _loaded[name, auto_class] = _load(name, auto_class)
        return _loaded[name, auto_class]


@contextmanager
def loading_errors(name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        cause = str(error).strip().partition("\n")[0]
        raise RunStoppedError(
            f'The local model "{name}" could not be loaded: {cause} Check its name. Its '
            "first use needs huggingface.co, unless you name a folder that holds it."
        ) from error


def _load(name: str, auto_class: str) -> Loaded:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    import transformers

    transformers.utils.logging.disable_progress_bar()  # it would break into our own
    name, revision = located(name)

    def pretrained(source: Any, **options: Any) -> Any:
        try:  # once it is here, nothing leaves the machine
            return source.from_pretrained(name, revision=revision, local_files_only=True, **options)
        except Exception:  # which one a missing file raises depends on the release and the class
            return source.from_pretrained(name, revision=revision, **options)

    device, precision = _hardware()
    model, found = pretrained(
        getattr(transformers, auto_class), dtype=precision, output_loading_info=True
    )
    if missing := [key for key in found["missing_keys"] if "pooler" not in key]:
        raise ValueError(f"it has no weights for {missing[0]}, so its scores would be random.")
    tokenizer = pretrained(transformers.AutoTokenizer)
    # With only the model's files here, transformers makes an empty tokenizer instead of failing.
    if len(tokenizer) - len(tokenizer.all_special_tokens) < _FEWEST_WORDS:
        tokenizer = transformers.AutoTokenizer.from_pretrained(name, revision=revision)
    positions = getattr(model.config, "max_position_embeddings", 512)
    most_tokens = min(tokenizer.model_max_length, positions - positions % 8)  # 514 means 512
    return Loaded(tokenizer, model.to(device).eval(), most_tokens)


def _hardware() -> tuple[str, Any]:
    """GRADEWELL_DEVICE and GRADEWELL_PRECISION override the choice."""
    import torch

    accelerator = torch.accelerator.current_accelerator(check_available=True)
    device = os.environ.get("GRADEWELL_DEVICE") or (accelerator.type if accelerator else "cpu")
    # Three times as fast where the processor has it, and far slower where it has not.
    has_bfloat16 = device == "cpu" and getattr(torch.cpu, "_is_avx512_bf16_supported", bool)()
    precision = os.environ.get("GRADEWELL_PRECISION") or ("bfloat16" if has_bfloat16 else "float32")
    return device, getattr(torch, precision)
