"""How a run was set up, in as much as anyone who can see the run may know."""

from collections.abc import Iterator, Mapping
from pathlib import PureWindowsPath
from typing import Any

from gradewell._core.spec import RunSpec, StepSpec, version_key
from gradewell._core.values import as_text
from gradewell._reports.measures import step_title

# Only these are told: the rest of a step's settings may hold addresses, headers or paths.
_TOLD = {
    "judge": "Judge",
    "model": "Model",
    "local_model": "Local model",
    "embedding_model": "Embedding model",
    "rubric": "Rubric version",
    "code": "Function",
    "source": "Code version",
    "flow": "Flow version",
    "variant": "Variant",
    "run": "Outputs of run",
    "method": "HTTP method",
    "system": "System message",
    "prompt": "Prompt",
    "temperature": "Temperature",
    "top_p": "Top P",
    "max_tokens": "Most tokens",
    "rouge_type": "ROUGE type",
    "tokenizer": "Tokenizer",
    "type": "Kind",
    "operation": "Operation",
}
_HASHES = ("rubric", "source", "flow")
_NESTED = ("parts", "parameters", "local")

Facts = list[tuple[str, str]]


def set_up_of(spec: RunSpec) -> list[tuple[str, Facts]]:
    """The facts of the data, the target and each evaluator, under a title."""
    data = {
        "Dataset": spec.versions.get("data"),
        "Version": None if "data" in spec.versions else spec.data.version[:12],
        "Columns": ", ".join(spec.data.columns),
        "Encoding": ", ".join(spec.data.encodings),
        "Rows grouped by": spec.cluster_by,
    }
    steps = [(step_title(step.name) or "Target", _facts(spec, step)) for step in spec.steps]
    if user := spec.simulator:
        limit = ("Most turns", as_text(user.config.get("max_turns")))
        steps.insert(1, ("Simulated user", [*_settings(user.config), limit]))
    return [("Data", [(label, text) for label, text in data.items() if text]), *steps]


def _facts(spec: RunSpec, step: StepSpec) -> Facts:
    facts = list(dict.fromkeys(_settings(step.config)))
    if version := spec.versions.get(version_key(step.name)):
        facts.insert(0, ("Library version", version))
    mapping = spec.mappings.get("target", {})
    if step.name:
        mapping = spec.mappings.get("default", {}) | spec.mappings.get(step.name, {})
    facts += [(f"{name} from", as_text(source)) for name, source in mapping.items()]
    return [*facts, ("Fingerprint", step.fingerprint[:12])]


def _settings(config: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    for key, value in config.items():
        if key in _NESTED:
            for part in value if isinstance(value, list) else [value]:
                yield from _settings(part if isinstance(part, dict) else {})
        if isinstance(value, dict):  # a connection
            value = value.get("model")
        if key in _TOLD and isinstance(value, str | int | float) and value != "":
            text = as_text(value)
            if key not in ("system", "prompt") and (path := PureWindowsPath(text)).anchor:
                text = path.name  # which reads the paths of either system
            yield _TOLD[key], text[:12] if key in _HASHES else text
