# The public names. Type checkers read this file, and so does `__init__.py`, to load them.

from ._api.attack import AttackResult as AttackResult, attack as attack
from ._api.auditing.audit import audit as audit
from ._api.azure_types import (
    AzureAIProject as AzureAIProject,
    AzureOpenAIModelConfiguration as AzureOpenAIModelConfiguration,
    Conversation as Conversation,
    EvaluatorConfig as EvaluatorConfig,
    Message as Message,
    OpenAIModelConfiguration as OpenAIModelConfiguration,
)
from ._api.calibrate import calibrate as calibrate
from ._api.compare import compare as compare, jailbreak_defect_rate as jailbreak_defect_rate
from ._api.evaluate import aevaluate as aevaluate, evaluate as evaluate
from ._api.explain import explain as explain
from ._api.generate import generate as generate
from ._api.loading import load_run as load_run
from ._api.remote import push as push
from ._api.result import EvaluationResult as EvaluationResult
from ._core.declaring import Metric as Metric
from ._core.errors import (
    GradewellError as GradewellError,
    GradewellWarning as GradewellWarning,
    InputError as InputError,
    RowError as RowError,
    RowsFailedError as RowsFailedError,
    RunStoppedError as RunStoppedError,
)
from ._core.scores import Usage as Usage
from ._evaluators.agent.judged import (
    IntentResolutionEvaluator as IntentResolutionEvaluator,
    TaskAdherenceEvaluator as TaskAdherenceEvaluator,
    TaskCompletionEvaluator as TaskCompletionEvaluator,
    ToolCallAccuracyEvaluator as ToolCallAccuracyEvaluator,
    ToolCallSuccessEvaluator as ToolCallSuccessEvaluator,
    ToolInputAccuracyEvaluator as ToolInputAccuracyEvaluator,
    ToolOutputUtilizationEvaluator as ToolOutputUtilizationEvaluator,
    ToolSelectionEvaluator as ToolSelectionEvaluator,
    _TaskCompletionEvaluator as _TaskCompletionEvaluator,
    _ToolCallSuccessEvaluator as _ToolCallSuccessEvaluator,
    _ToolInputAccuracyEvaluator as _ToolInputAccuracyEvaluator,
    _ToolOutputUtilizationEvaluator as _ToolOutputUtilizationEvaluator,
    _ToolSelectionEvaluator as _ToolSelectionEvaluator,
)
from ._evaluators.agent.match import (
    TaskNavigationEfficiencyEvaluator as TaskNavigationEfficiencyEvaluator,
    TaskNavigationEfficiencyMatchingMode as TaskNavigationEfficiencyMatchingMode,
    ToolCallMatchEvaluator as ToolCallMatchEvaluator,
    _TaskNavigationEfficiencyEvaluator as _TaskNavigationEfficiencyEvaluator,
    _TaskNavigationEfficiencyMatchingMode as _TaskNavigationEfficiencyMatchingMode,
)
from ._evaluators.criterion import CriterionEvaluator as CriterionEvaluator
from ._evaluators.graders.azure import (
    AzureOpenAIGrader as AzureOpenAIGrader,
    AzureOpenAILabelGrader as AzureOpenAILabelGrader,
    AzureOpenAIPythonGrader as AzureOpenAIPythonGrader,
    AzureOpenAIScoreModelGrader as AzureOpenAIScoreModelGrader,
    AzureOpenAIStringCheckGrader as AzureOpenAIStringCheckGrader,
    AzureOpenAITextSimilarityGrader as AzureOpenAITextSimilarityGrader,
)
from ._evaluators.matches.assertions import AssertionsEvaluator as AssertionsEvaluator
from ._evaluators.matches.classification import ClassificationEvaluator as ClassificationEvaluator
from ._evaluators.matches.structured import (
    JsonMatchEvaluator as JsonMatchEvaluator,
    JsonSchemaEvaluator as JsonSchemaEvaluator,
)
from ._evaluators.matches.values import (
    ExactMatchEvaluator as ExactMatchEvaluator,
    NumberMatchEvaluator as NumberMatchEvaluator,
    RegexMatchEvaluator as RegexMatchEvaluator,
)
from ._evaluators.pairwise import PairwiseEvaluator as PairwiseEvaluator
from ._evaluators.quality import (
    CoherenceEvaluator as CoherenceEvaluator,
    FluencyEvaluator as FluencyEvaluator,
    GroundednessEvaluator as GroundednessEvaluator,
    QAEvaluator as QAEvaluator,
    RelevanceEvaluator as RelevanceEvaluator,
    ResponseCompletenessEvaluator as ResponseCompletenessEvaluator,
    RetrievalEvaluator as RetrievalEvaluator,
    SimilarityEvaluator as SimilarityEvaluator,
)
from ._evaluators.retrieval.context import (
    ContextPrecisionEvaluator as ContextPrecisionEvaluator,
    ContextRecallEvaluator as ContextRecallEvaluator,
)
from ._evaluators.retrieval.documents import (
    DocumentRetrievalEvaluator as DocumentRetrievalEvaluator,
)
from ._evaluators.retrieval.ids import RetrievalMatchEvaluator as RetrievalMatchEvaluator
from ._evaluators.safety.groundedness_pro import (
    GroundednessProEvaluator as GroundednessProEvaluator,
)
from ._evaluators.safety.harms import (
    ContentSafetyEvaluator as ContentSafetyEvaluator,
    HateUnfairnessEvaluator as HateUnfairnessEvaluator,
    SelfHarmEvaluator as SelfHarmEvaluator,
    SexualEvaluator as SexualEvaluator,
    ViolenceEvaluator as ViolenceEvaluator,
)
from ._evaluators.safety.indirect_attack import IndirectAttackEvaluator as IndirectAttackEvaluator
from ._evaluators.safety.judge_only import (
    CodeVulnerabilityEvaluator as CodeVulnerabilityEvaluator,
    ProhibitedActionsEvaluator as ProhibitedActionsEvaluator,
    SensitiveDataLeakageEvaluator as SensitiveDataLeakageEvaluator,
    UngroundedAttributesEvaluator as UngroundedAttributesEvaluator,
)
from ._evaluators.safety.leaks import (
    PiiEvaluator as PiiEvaluator,
    SecretEvaluator as SecretEvaluator,
)
from ._evaluators.safety.policy import PolicyEvaluator as PolicyEvaluator
from ._evaluators.safety.protected_material import (
    ProtectedMaterialEvaluator as ProtectedMaterialEvaluator,
)
from ._evaluators.text import (
    BleuScoreEvaluator as BleuScoreEvaluator,
    F1ScoreEvaluator as F1ScoreEvaluator,
    GleuScoreEvaluator as GleuScoreEvaluator,
    MeteorScoreEvaluator as MeteorScoreEvaluator,
    RougeScoreEvaluator as RougeScoreEvaluator,
    RougeType as RougeType,
)
from ._flows.loading import load_flow as load_flow
from ._reports.audit.result import Audit as Audit
from ._reports.calibration.judges import JudgeComparison as JudgeComparison
from ._reports.calibration.result import Calibration as Calibration
from ._reports.comparisons.comparison import (
    Change as Change,
    Comparison as Comparison,
    Ranked as Ranked,
    Ranking as Ranking,
)
from ._reports.explaining.result import Explanation as Explanation
from ._stats.estimate import Estimate as Estimate
from ._targets.http import HttpTarget as HttpTarget
from ._targets.model import ModelTarget as ModelTarget

__version__: str
