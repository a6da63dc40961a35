"""generate(): sample data from a topic or from documents."""

from collections.abc import Iterable
from typing import Any

from gradewell._core.errors import InputError, require_positive, warn
from gradewell._core.loops import run_blocking
from gradewell._core.values import Fields
from gradewell._models.connection import ModelConfig, resolve_connection
from gradewell._models.model import Model
from gradewell.simulator._documents import Documents, read_documents
from gradewell.simulator._generation import SIMPLE, Generation, kinds_named

_MOST_QUESTIONS = 10_000


def generate(
    topic: str | None = None,
    *,
    documents: Documents | None = None,
    n: int = 20,
    model: ModelConfig = None,
    base_url: str | None = None,
    credential: Any = None,
    seed: int | None = None,
    api_key_env: str | None = None,
    kinds: str | Iterable[str] | None = None,
) -> list[Fields]:
    """Have a model write `n` distinct questions with answers, as rows for `evaluate`.

    The answers are the model's own: read them before relying on them. If it cannot reach `n`, the
    rows that it did write are returned, with a warning. With none, it raises `RunStoppedError`.

    A question is dropped if it is at least 90% like an earlier one, ignoring case, punctuation and
    word order, and holds the same numbers. A paraphrase in other words is not caught. It gives up
    after four rounds with nothing new, or once it has asked for about five times `n`.

    Args:
        topic: What to ask about. With documents, it narrows the questions.
        documents: Text, Markdown, PDF and HTML files, or folders of them. Hidden files are passed
            over, and any that cannot be read are named in a warning.
        n: The number of rows, up to 10,000.
        model: Any `model_config`. By default, the default judge.
        base_url: The model's OpenAI-compatible server.
        credential: Signs in to Azure where no key is given.
        seed: Fixes the choice of passages, and seeds the model where it allows.
        api_key_env: The variable that holds the model's key.
        kinds: Kinds of question that share `n` with the simple ones: "unanswerable", "multi-hop",
            "follow-up" or "all". They need documents.

    Returns:
        Rows with `id`, `query` and `ground_truth`. From documents, they also have the true
        passage as `reference_context`, its `source`, and a `kind`. A follow-up has `turns`.
    """
    generation = prepare_generation(
        topic, documents, n, model, base_url, seed, credential, api_key_env, kinds
    )
    run_blocking(generation.run())
    if generation.shortfall:
        warn(generation.shortfall)
    return generation.rows


def prepare_generation(
    topic: str | None,
    documents: Documents | None,
    count: int,
    model: ModelConfig,
    base_url: str | None,
    seed: int | None,
    credential: Any = None,
    api_key_env: str | None = None,
    kinds: str | Iterable[str] | None = None,
) -> Generation:
    """Check everything and read the documents, before any call."""
    require_positive("The number of questions", count or 0, whole=True)
    if count > _MOST_QUESTIONS:
        raise InputError(f"At most {_MOST_QUESTIONS:,} questions can be asked for, not {count:,}.")
    if not isinstance(topic, str | None):
        raise InputError("The topic must be text. Give files and folders as documents.")
    topic = (topic or "").strip() or None
    if topic is None and documents is None:
        raise InputError("Give a topic (--topic) or documents (--documents) to ask about.")
    chosen = kinds_named(kinds)
    if documents is None and chosen != [SIMPLE]:
        raise InputError(f"Questions of the kind {chosen[1].name} need documents (--documents).")
    connection = resolve_connection(
        model, credential=credential, base_url=base_url, api_key_env=api_key_env
    )
    passages = None if documents is None else read_documents(documents)
    return Generation(Model(connection), count, topic, passages, seed, chosen)
