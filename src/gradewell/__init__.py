"""Evaluate generative AI applications, with any model and no cloud account.

The names here, in `gradewell.simulator` and in `gradewell.testing` are the public interface. Every
other module is private.
"""

import importlib
from typing import TYPE_CHECKING

from gradewell.core.version import VERSION as __version__  # noqa: N811

if TYPE_CHECKING:
    from gradewell.api.azure_types import (
        AzureAIProject,
        AzureOpenAIModelConfiguration,
        Conversation,
        EvaluatorConfig,
        Message,
        OpenAIModelConfiguration,
    )
    from gradewell.api.calibrate import calibrate
    from gradewell.api.compare import compare
    from gradewell.api.evaluate import aevaluate, evaluate
    from gradewell.api.generate import generate
    from gradewell.api.jailbreak import jailbreak_defect_rate
    from gradewell.api.remote import push
    from gradewell.core.errors import (
        GradewellError,
        GradewellWarning,
        InputError,
        RowError,
        RowsFailedError,
        RunStoppedError,
    )
    from gradewell.core.scores import Metric, Usage
    from gradewell.evaluators.graders.azure import (
        AzureOpenAIGrader,
        AzureOpenAILabelGrader,
        AzureOpenAIPythonGrader,
        AzureOpenAIScoreModelGrader,
        AzureOpenAIStringCheckGrader,
        AzureOpenAITextSimilarityGrader,
    )
    from gradewell.evaluators.pairwise import PairwiseEvaluator
    from gradewell.evaluators.quality import (
        CoherenceEvaluator,
        FluencyEvaluator,
        GroundednessEvaluator,
        QAEvaluator,
        RelevanceEvaluator,
        RetrievalEvaluator,
        SimilarityEvaluator,
    )
    from gradewell.evaluators.safety.groundedness_pro import GroundednessProEvaluator
    from gradewell.evaluators.safety.harms import (
        ContentSafetyEvaluator,
        HateUnfairnessEvaluator,
        SelfHarmEvaluator,
        SexualEvaluator,
        ViolenceEvaluator,
    )
    from gradewell.evaluators.safety.indirect_attack import IndirectAttackEvaluator
    from gradewell.evaluators.safety.protected_material import ProtectedMaterialEvaluator
    from gradewell.evaluators.text import (
        BleuScoreEvaluator,
        F1ScoreEvaluator,
        GleuScoreEvaluator,
        MeteorScoreEvaluator,
        RougeScoreEvaluator,
        RougeType,
    )
    from gradewell.flows.loading import load_flow
    from gradewell.reports.calibration import Calibration
    from gradewell.reports.comparison import Change, Comparison
    from gradewell.reports.result import EvaluationResult
    from gradewell.stats.estimate import Estimate
    from gradewell.targets.http import HttpTarget
    from gradewell.targets.model import ModelTarget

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
    "CoherenceEvaluator",
    "Comparison",
    "ContentSafetyEvaluator",
    "Conversation",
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
    "Message",
    "MeteorScoreEvaluator",
    "Metric",
    "ModelTarget",
    "OpenAIModelConfiguration",
    "PairwiseEvaluator",
    "ProtectedMaterialEvaluator",
    "QAEvaluator",
    "RelevanceEvaluator",
    "RetrievalEvaluator",
    "RougeScoreEvaluator",
    "RougeType",
    "RowError",
    "RowsFailedError",
    "RunStoppedError",
    "SelfHarmEvaluator",
    "SexualEvaluator",
    "SimilarityEvaluator",
    "Usage",
    "ViolenceEvaluator",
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
    "AzureAIProject": "api.azure_types",
    "AzureOpenAIModelConfiguration": "api.azure_types",
    "Conversation": "api.azure_types",
    "EvaluatorConfig": "api.azure_types",
    "Message": "api.azure_types",
    "OpenAIModelConfiguration": "api.azure_types",
    "calibrate": "api.calibrate",
    "compare": "api.compare",
    "aevaluate": "api.evaluate",
    "evaluate": "api.evaluate",
    "generate": "api.generate",
    "jailbreak_defect_rate": "api.jailbreak",
    "push": "api.remote",
    "GradewellError": "core.errors",
    "GradewellWarning": "core.errors",
    "InputError": "core.errors",
    "RowError": "core.errors",
    "RowsFailedError": "core.errors",
    "RunStoppedError": "core.errors",
    "Metric": "core.scores",
    "Usage": "core.scores",
    "AzureOpenAIGrader": "evaluators.graders.azure",
    "AzureOpenAILabelGrader": "evaluators.graders.azure",
    "AzureOpenAIPythonGrader": "evaluators.graders.azure",
    "AzureOpenAIScoreModelGrader": "evaluators.graders.azure",
    "AzureOpenAIStringCheckGrader": "evaluators.graders.azure",
    "AzureOpenAITextSimilarityGrader": "evaluators.graders.azure",
    "PairwiseEvaluator": "evaluators.pairwise",
    "CoherenceEvaluator": "evaluators.quality",
    "FluencyEvaluator": "evaluators.quality",
    "GroundednessEvaluator": "evaluators.quality",
    "QAEvaluator": "evaluators.quality",
    "RelevanceEvaluator": "evaluators.quality",
    "RetrievalEvaluator": "evaluators.quality",
    "SimilarityEvaluator": "evaluators.quality",
    "GroundednessProEvaluator": "evaluators.safety.groundedness_pro",
    "ContentSafetyEvaluator": "evaluators.safety.harms",
    "HateUnfairnessEvaluator": "evaluators.safety.harms",
    "SelfHarmEvaluator": "evaluators.safety.harms",
    "SexualEvaluator": "evaluators.safety.harms",
    "ViolenceEvaluator": "evaluators.safety.harms",
    "IndirectAttackEvaluator": "evaluators.safety.indirect_attack",
    "ProtectedMaterialEvaluator": "evaluators.safety.protected_material",
    "BleuScoreEvaluator": "evaluators.text",
    "F1ScoreEvaluator": "evaluators.text",
    "GleuScoreEvaluator": "evaluators.text",
    "MeteorScoreEvaluator": "evaluators.text",
    "RougeScoreEvaluator": "evaluators.text",
    "RougeType": "evaluators.text",
    "load_flow": "flows.loading",
    "Calibration": "reports.calibration",
    "Change": "reports.comparison",
    "Comparison": "reports.comparison",
    "EvaluationResult": "reports.result",
    "Estimate": "stats.estimate",
    "HttpTarget": "targets.http",
    "ModelTarget": "targets.model",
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
