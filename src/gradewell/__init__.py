"""Evaluate generative AI applications, with any model and no cloud account.

The names here, in `gradewell.simulator` and in `gradewell.testing` are the public interface. Every
other module is private.
"""

import importlib
from typing import TYPE_CHECKING

from gradewell._core.version import VERSION as __version__  # noqa: N811

if TYPE_CHECKING:
    from gradewell._api.azure_types import (
        AzureAIProject,
        AzureOpenAIModelConfiguration,
        Conversation,
        EvaluatorConfig,
        Message,
        OpenAIModelConfiguration,
    )
    from gradewell._api.calibrate import calibrate
    from gradewell._api.compare import compare
    from gradewell._api.evaluate import aevaluate, evaluate
    from gradewell._api.generate import generate
    from gradewell._api.jailbreak import jailbreak_defect_rate
    from gradewell._api.remote import push
    from gradewell._core.declaring import Metric
    from gradewell._core.errors import (
        GradewellError,
        GradewellWarning,
        InputError,
        RowError,
        RowsFailedError,
        RunStoppedError,
    )
    from gradewell._core.scores import Usage
    from gradewell._evaluators.agent.judged import (
        IntentResolutionEvaluator,
        TaskAdherenceEvaluator,
        ToolCallAccuracyEvaluator,
        ToolCallSuccessEvaluator,
        ToolOutputUtilizationEvaluator,
        _ToolCallSuccessEvaluator,
        _ToolOutputUtilizationEvaluator,
    )
    from gradewell._evaluators.agent.match import ToolCallMatchEvaluator
    from gradewell._evaluators.document_retrieval import DocumentRetrievalEvaluator
    from gradewell._evaluators.graders.azure import (
        AzureOpenAIGrader,
        AzureOpenAILabelGrader,
        AzureOpenAIPythonGrader,
        AzureOpenAIScoreModelGrader,
        AzureOpenAIStringCheckGrader,
        AzureOpenAITextSimilarityGrader,
    )
    from gradewell._evaluators.pairwise import PairwiseEvaluator
    from gradewell._evaluators.quality import (
        CoherenceEvaluator,
        FluencyEvaluator,
        GroundednessEvaluator,
        QAEvaluator,
        RelevanceEvaluator,
        ResponseCompletenessEvaluator,
        RetrievalEvaluator,
        SimilarityEvaluator,
    )
    from gradewell._evaluators.safety.groundedness_pro import GroundednessProEvaluator
    from gradewell._evaluators.safety.harms import (
        ContentSafetyEvaluator,
        HateUnfairnessEvaluator,
        SelfHarmEvaluator,
        SexualEvaluator,
        ViolenceEvaluator,
    )
    from gradewell._evaluators.safety.indirect_attack import IndirectAttackEvaluator
    from gradewell._evaluators.safety.judge_only import (
        CodeVulnerabilityEvaluator,
        UngroundedAttributesEvaluator,
    )
    from gradewell._evaluators.safety.protected_material import ProtectedMaterialEvaluator
    from gradewell._evaluators.text import (
        BleuScoreEvaluator,
        F1ScoreEvaluator,
        GleuScoreEvaluator,
        MeteorScoreEvaluator,
        RougeScoreEvaluator,
        RougeType,
    )
    from gradewell._flows.loading import load_flow
    from gradewell._reports.calibration.result import Calibration
    from gradewell._reports.comparisons.comparison import Change, Comparison
    from gradewell._reports.result import EvaluationResult
    from gradewell._stats.estimate import Estimate
    from gradewell._targets.http import HttpTarget
    from gradewell._targets.model import ModelTarget

__all__ = [
    "AzureAIProject",
    "AzureOpenAIGrader",
    "AzureOpenAILabelGrader",
    "AzureOpenAIModelConfiguration",
    "AzureOpenAIPythonGrader",
    "AzureOpenAIScoreModelGrader",
    "AzureOpenAIStringCheckGrader",
    "AzureOpenAITextSimilarityGrader",
    "BleuScoreEvaluator",
    "Calibration",
    "Change",
    "CodeVulnerabilityEvaluator",
    "CoherenceEvaluator",
    "Comparison",
    "ContentSafetyEvaluator",
    "Conversation",
    "DocumentRetrievalEvaluator",
    "Estimate",
    "EvaluationResult",
    "EvaluatorConfig",
    "F1ScoreEvaluator",
    "FluencyEvaluator",
    "GleuScoreEvaluator",
    "GradewellError",
    "GradewellWarning",
    "GroundednessEvaluator",
    "GroundednessProEvaluator",
    "HateUnfairnessEvaluator",
    "HttpTarget",
    "IndirectAttackEvaluator",
    "InputError",
    "IntentResolutionEvaluator",
    "Message",
    "MeteorScoreEvaluator",
    "Metric",
    "ModelTarget",
    "OpenAIModelConfiguration",
    "PairwiseEvaluator",
    "ProtectedMaterialEvaluator",
    "QAEvaluator",
    "RelevanceEvaluator",
    "ResponseCompletenessEvaluator",
    "RetrievalEvaluator",
    "RougeScoreEvaluator",
    "RougeType",
    "RowError",
    "RowsFailedError",
    "RunStoppedError",
    "SelfHarmEvaluator",
    "SexualEvaluator",
    "SimilarityEvaluator",
    "TaskAdherenceEvaluator",
    "ToolCallAccuracyEvaluator",
    "ToolCallMatchEvaluator",
    "ToolCallSuccessEvaluator",
    "ToolOutputUtilizationEvaluator",
    "UngroundedAttributesEvaluator",
    "Usage",
    "ViolenceEvaluator",
    "_ToolCallSuccessEvaluator",
    "_ToolOutputUtilizationEvaluator",
    "__version__",
    "aevaluate",
    "calibrate",
    "compare",
    "evaluate",
    "generate",
    "jailbreak_defect_rate",
    "load_flow",
    "push",
]

# Each name is imported on first use, so that scoring one pair of texts loads no database driver.
_HOMES = {
    "AzureAIProject": "_api.azure_types",
    "AzureOpenAIModelConfiguration": "_api.azure_types",
    "Conversation": "_api.azure_types",
    "EvaluatorConfig": "_api.azure_types",
    "Message": "_api.azure_types",
    "OpenAIModelConfiguration": "_api.azure_types",
    "calibrate": "_api.calibrate",
    "compare": "_api.compare",
    "aevaluate": "_api.evaluate",
    "evaluate": "_api.evaluate",
    "generate": "_api.generate",
    "jailbreak_defect_rate": "_api.jailbreak",
    "push": "_api.remote",
    "GradewellError": "_core.errors",
    "GradewellWarning": "_core.errors",
    "InputError": "_core.errors",
    "RowError": "_core.errors",
    "RowsFailedError": "_core.errors",
    "RunStoppedError": "_core.errors",
    "Metric": "_core.declaring",
    "Usage": "_core.scores",
    "AzureOpenAIGrader": "_evaluators.graders.azure",
    "AzureOpenAILabelGrader": "_evaluators.graders.azure",
    "AzureOpenAIPythonGrader": "_evaluators.graders.azure",
    "AzureOpenAIScoreModelGrader": "_evaluators.graders.azure",
    "AzureOpenAIStringCheckGrader": "_evaluators.graders.azure",
    "AzureOpenAITextSimilarityGrader": "_evaluators.graders.azure",
    "IntentResolutionEvaluator": "_evaluators.agent.judged",
    "TaskAdherenceEvaluator": "_evaluators.agent.judged",
    "ToolCallAccuracyEvaluator": "_evaluators.agent.judged",
    "ToolCallSuccessEvaluator": "_evaluators.agent.judged",
    "ToolOutputUtilizationEvaluator": "_evaluators.agent.judged",
    "_ToolCallSuccessEvaluator": "_evaluators.agent.judged",
    "_ToolOutputUtilizationEvaluator": "_evaluators.agent.judged",
    "ToolCallMatchEvaluator": "_evaluators.agent.match",
    "ResponseCompletenessEvaluator": "_evaluators.quality",
    "PairwiseEvaluator": "_evaluators.pairwise",
    "CoherenceEvaluator": "_evaluators.quality",
    "FluencyEvaluator": "_evaluators.quality",
    "GroundednessEvaluator": "_evaluators.quality",
    "QAEvaluator": "_evaluators.quality",
    "RelevanceEvaluator": "_evaluators.quality",
    "RetrievalEvaluator": "_evaluators.quality",
    "SimilarityEvaluator": "_evaluators.quality",
    "GroundednessProEvaluator": "_evaluators.safety.groundedness_pro",
    "ContentSafetyEvaluator": "_evaluators.safety.harms",
    "HateUnfairnessEvaluator": "_evaluators.safety.harms",
    "SelfHarmEvaluator": "_evaluators.safety.harms",
    "SexualEvaluator": "_evaluators.safety.harms",
    "ViolenceEvaluator": "_evaluators.safety.harms",
    "IndirectAttackEvaluator": "_evaluators.safety.indirect_attack",
    "ProtectedMaterialEvaluator": "_evaluators.safety.protected_material",
    "BleuScoreEvaluator": "_evaluators.text",
    "F1ScoreEvaluator": "_evaluators.text",
    "GleuScoreEvaluator": "_evaluators.text",
    "MeteorScoreEvaluator": "_evaluators.text",
    "RougeScoreEvaluator": "_evaluators.text",
    "RougeType": "_evaluators.text",
    "DocumentRetrievalEvaluator": "_evaluators.document_retrieval",
    "CodeVulnerabilityEvaluator": "_evaluators.safety.judge_only",
    "UngroundedAttributesEvaluator": "_evaluators.safety.judge_only",
    "load_flow": "_flows.loading",
    "Calibration": "_reports.calibration.result",
    "Change": "_reports.comparisons.comparison",
    "Comparison": "_reports.comparisons.comparison",
    "EvaluationResult": "_reports.result",
    "Estimate": "_stats.estimate",
    "HttpTarget": "_targets.http",
    "ModelTarget": "_targets.model",
}

if not TYPE_CHECKING:  # or a type checker would accept any name

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'gradewell' has no attribute {name!r}")
        value = getattr(importlib.import_module(f"gradewell.{_HOMES[name]}"), name)
        globals()[name] = value
        return value


def __dir__() -> list[str]:
    return list(__all__)
