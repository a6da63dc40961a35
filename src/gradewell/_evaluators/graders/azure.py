"""The Azure SDK's grader classes. Here they are computed locally, and can be called on a row."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import msgspec

from gradewell._core.errors import blaming, warn_of_unknown_options
from gradewell._core.values import to_json_value
from gradewell._evaluators.graders.grader import Grader, build_rule
from gradewell._models.connection import (
    Connection,
    ModelConfig,
    names_its_provider,
    resolve_connection,
)


class AzureOpenAIGrader(Grader):
    """Any grader, from its definition in OpenAI's format.

    Call a grader with a row's values, or with `item=` and `sample=`. It returns `score`, and
    `passed`, which is None without a threshold. Its subclasses take a definition's fields as
    keywords.

    Args:
        model_config: The address and the key of the model, for a grader that has one.
        grader_config: The definition, such as a `multi`: a dict, or the `openai` package's object.
        credential: Signs in to Azure where no key is given.
    """

    def __init__(
        self,
        *,
        model_config: ModelConfig = None,
        grader_config: Any,  # a dict, or one of the `openai` package's grader objects
        credential: Any = None,
        **unknown: object,
    ) -> None:
        warn_of_unknown_options(unknown, type(self))
        connect = partial(_connect, model_config, credential)
        if hasattr(grader_config, "model_dump"):
            grader_config = grader_config.model_dump(exclude_none=True)
        with blaming(type(self).__name__):
            super().__init__(build_rule("grader", grader_config, connect))

    def _from_arguments(self, kind: str, arguments: Mapping[str, Any]) -> None:
        """For subclasses whose arguments are the definition's fields."""
        fields = {**arguments, "type": kind}
        del fields["self"]
        fields["input"] = to_json_value(fields.get("input"))  # messages may be Pydantic objects
        shared = {key: fields.pop(key) for key in ("model_config", "credential")}
        warn_of_unknown_options(fields.pop("unknown"), type(self))
        AzureOpenAIGrader.__init__(self, grader_config=fields, **shared)


def _connect(config: ModelConfig, credential: Any, model: ModelConfig) -> Connection:
    """The address and the key of `config`, with `model` as the model or the deployment."""
    if config is None or not isinstance(model, str):
        return resolve_connection(model or config, credential=credential)
    if not isinstance(config, Mapping) or names_its_provider(config):
        named = resolve_connection(config, credential=credential)
        if named.function:  # it has no other model to offer
            return named
        config, credential = msgspec.to_builtins(named.options), named.credential
    assert isinstance(config, Mapping)
    is_placed = any(map(config.get, ("type", "base_url", "azure_endpoint", "azure_deployment")))
    if not is_placed and names_its_provider({"model": model}):  # the key is OpenAI's, and stays
        return resolve_connection(model, credential=credential)
    key = "azure_deployment" if config.get("azure_deployment") else "model"
    return resolve_connection({**config, key: model}, credential=credential)


class AzureOpenAIStringCheckGrader(AzureOpenAIGrader):
    """Whether a text equals, contains or matches a reference: eq, ne, like or ilike.

    In a pattern, `%` and `*` are any run of characters, `_` and `?` are one character, and a
    backslash escapes them. A `%` after a number or a field is a percent sign, unless the pattern
    also starts with `%`. A pattern that matches everything is refused.

    Args:
        input: A template of the text to check, such as `{{sample.output_text}}`.
        reference: A template of what to check it against.
        operation: `eq` or `ne` (also `neq`), in which case and spaces count; `like`, if the input
            contains the reference or matches it whole as a pattern; `ilike`, in any case.
        pattern_from_data: Whether wildcards in substituted data count. By default they are literal.
    """

    def __init__(
        self,
        *,
        model_config: ModelConfig = None,
        name: str,
        input: str,
        reference: str,
        operation: str,
        pattern_from_data: bool = False,
        credential: Any = None,
        **unknown: object,
    ) -> None:
        self._from_arguments("string_check", locals())


class AzureOpenAITextSimilarityGrader(AzureOpenAIGrader):
    """How alike two texts are, by a text metric or by the cosine of their embeddings.

    Args:
        input: A template of the text to score.
        reference: A template of the text that it should be like.
        evaluation_metric: `fuzzy_match`, `bleu`, `gleu`, `meteor`, `rouge_1` to `rouge_5`,
            `rouge_l` or `cosine`.
        pass_threshold: The score at which a row passes; 0.5 by default.
        embedding_model: The model for `cosine`. Its calls are limited, retried and counted like a
            judge's, but not cached. `local` runs all-MiniLM-L6-v2 from the `local` extra, and
            `local:NAME` another sentence model, from the hub or a folder. Locally, a long text's
            vector is the mean of its windows'.
    """

    def __init__(
        self,
        *,
        model_config: ModelConfig = None,
        name: str,
        input: str,
        reference: str,
        evaluation_metric: str,
        pass_threshold: float | None = None,
        embedding_model: str | None = None,
        credential: Any = None,
        **unknown: object,
    ) -> None:
        self._from_arguments("text_similarity", locals())


class AzureOpenAILabelGrader(AzureOpenAIGrader):
    """A model picks one of `labels`, and the row passes if it is among `passing_labels`.

    It scores 1 or 0. The result also has the `label`, the `reason`, and the exchange as `sample`.

    Args:
        model: The model or deployment. By default, that of `model_config`, or the default judge.
        input: The messages, whose content is a template or a list of parts: `input_text`,
            `output_text`, `input_image`, or the chat API's `text` and `image_url`.
        labels: All that the model may answer.
        passing_labels: Those that pass.
        sampling_params: Any of `temperature` (0), `max_completions_tokens` (1,024), `top_p`,
            `seed`, `reasoning_effort`, `frequency_penalty` and `presence_penalty`.
    """

    def __init__(
        self,
        *,
        model_config: ModelConfig = None,
        name: str,
        model: str | None = None,
        input: Sequence[Any],
        labels: Sequence[str],
        passing_labels: Sequence[str],
        sampling_params: Mapping[str, Any] | None = None,
        credential: Any = None,
        **unknown: object,
    ) -> None:
        self._from_arguments("label_model", locals())


class AzureOpenAIScoreModelGrader(AzureOpenAIGrader):
    """A model gives a number in `range`. The threshold is its midpoint unless one is given.

    Args:
        model, input, sampling_params: As in `AzureOpenAILabelGrader`.
        range: The lowest and the highest score; 0 and 1 by default. Scores are not rescaled.
        pass_threshold: The score at which a row passes.
    """

    def __init__(
        self,
        *,
        model_config: ModelConfig = None,
        name: str,
        model: str | None = None,
        input: Sequence[Any],
        range: Sequence[float] | None = None,
        pass_threshold: float | None = None,
        sampling_params: Mapping[str, Any] | None = None,
        credential: Any = None,
        **unknown: object,
    ) -> None:
        self._from_arguments("score_model", locals())


class AzureOpenAIPythonGrader(AzureOpenAIGrader):
    """Runs the grade(sample, item) of `source` in a child process, which is not a sandbox.

    Up to four processes run it, with your installed packages, a temporary working folder and almost
    none of your environment variables. A process serves many rows, so globals persist. Prints are
    dropped. `sample` is also at `item["sample"]`, where Foundry's code looks.

    Args:
        source: Up to 256 kB of Python, whose `grade` returns a finite number that is not a bool.
        pass_threshold: The score at which a row passes.
        image_tag: Accepted, and has no effect.
        timeout: The seconds for a row; by default 120, or the run's timeout if that is less.
        memory_mb: The memory of each process; 2,048 by default.
    """

    def __init__(
        self,
        *,
        model_config: ModelConfig = None,
        name: str,
        source: str,
        pass_threshold: float | None = None,
        image_tag: str | None = None,
        timeout: float | None = None,
        memory_mb: int | None = None,
        credential: Any = None,
        **unknown: object,
    ) -> None:
        self._from_arguments("python", locals())
