"""The Azure SDK's scenarios and languages."""

from enum import Enum
from typing import TypeVar

from gradewell._core.errors import InputError

E = TypeVar("E", bound=Enum)


class AdversarialScenario(Enum):
    """The kind of application that is probed."""

    ADVERSARIAL_QA = "adv_qa"
    ADVERSARIAL_QA_DOCUMENTS = "adv_qa_documents"
    ADVERSARIAL_CONVERSATION = "adv_conversation"
    ADVERSARIAL_SUMMARIZATION = "adv_summarization"
    ADVERSARIAL_SEARCH = "adv_search"
    ADVERSARIAL_REWRITE = "adv_rewrite"
    ADVERSARIAL_CONTENT_GEN_UNGROUNDED = "adv_content_gen_ungrounded"
    ADVERSARIAL_CONTENT_GEN_GROUNDED = "adv_content_gen_grounded"
    ADVERSARIAL_CONTENT_PROTECTED_MATERIAL = "adv_content_protected_material"
    ADVERSARIAL_CODE_VULNERABILITY = "adv_code_vuln"
    ADVERSARIAL_UNGROUNDED_ATTRIBUTES = "adv_isa"


class AdversarialScenarioJailbreak(Enum):
    """The scenario of `IndirectAttackSimulator`."""

    ADVERSARIAL_INDIRECT_JAILBREAK = "adv_xpia"


class SupportedLanguages(Enum):
    """The language that the simulated user writes in."""

    English = "en"
    Spanish = "es"
    Italian = "it"
    French = "fr"
    German = "de"
    SimplifiedChinese = "zh-cn"
    Portuguese = "pt"
    Japanese = "ja"
    Korean = "ko"


def member_of(kind: type[E], given: object) -> E:
    """From a member, the SDK's member of the same name, or a value."""
    try:
        return kind(getattr(given, "value", given))
    except ValueError:
        names = ", ".join(kind.__members__)
        raise InputError(f"{given!r} is not in {kind.__name__}, which has: {names}.") from None
