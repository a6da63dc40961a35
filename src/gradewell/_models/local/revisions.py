"""Which files a local model's name stands for. A name on the hub alone would follow `main`."""

import contextlib
import functools
import hashlib
import json
import os
from pathlib import Path
from typing import Any

# Our weights were fitted to these, and our accuracy was measured with them.
PINNED = {
    "MoritzLaurer/DeBERTa-v3-base-mnli-fever-anli": "6f5cf0a2b59cabb106aca4c287eed12e357e90eb",
    "MoritzLaurer/deberta-v3-base-zeroshot-v2.0": "8e7e5af5983a0ddb1a5b45a38b129ab69e2258e8",
    "sentence-transformers/all-MiniLM-L6-v2": "1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
    "sentence-transformers/all-mpnet-base-v2": "e8c3b32edf5434bc2275fc9bab85f82640a19130",
}
REVISION = "model revision"  # in the config of an evaluator

_MODEL_FILES = (".safetensors", ".bin", ".json", ".txt", ".model")


def revision_of(name: str) -> str | None:
    """A commit on the hub, or a hash of a folder's files. None where loading will fail."""
    with contextlib.suppress(Exception):
        return _revision(name)
    return None


@functools.cache  # as the loaded model is, so that the two agree
def _revision(name: str) -> str:
    if not Path(name).is_dir():
        repository, _, asked = name.partition("@")
        if name in PINNED:
            return PINNED[name]
        if (config := _hub_file(repository, "config.json", asked or None)) is None:
            raise ValueError("it has no config.json.")
        return config.parent.name
    hasher = hashlib.sha256()
    for path in sorted([*Path(name).iterdir(), *Path(name).glob("*_Pooling/*")]):
        if path.suffix in _MODEL_FILES:
            with path.open("rb") as file:
                hasher.update(hashlib.file_digest(file, "sha256").digest())
    return hasher.hexdigest()[:16]


def located(name: str) -> tuple[str, str | None]:
    """The folder, or the repository and commit, of FOLDER, NAME or NAME@REVISION."""
    revision = _revision(name)
    return (name, None) if Path(name).is_dir() else (name.partition("@")[0], revision)


def declared(name: str, file: str) -> Any:
    """What one of a model's JSON files holds. None if it has no such file."""
    source, revision = located(name)
    path = _hub_file(source, file, revision) if revision else Path(source, file)
    return json.loads(path.read_bytes()) if path and path.is_file() else None


def _hub_file(repository: str, file: str, revision: str | None) -> Path | None:
    """Once it is here, or is known not to exist, nothing leaves the machine."""
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    from huggingface_hub import errors, hf_hub_download, try_to_load_from_cache

    try:
        found = try_to_load_from_cache(repository, file, revision=revision) or hf_hub_download(
            repository, file, revision=revision
        )
    except errors.LocalEntryNotFoundError:  # the hub could not be asked
        raise
    except errors.EntryNotFoundError:
        return None
    return Path(found) if isinstance(found, str) else None
