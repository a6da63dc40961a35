from ._adversarial import (
    AdversarialSimulator as AdversarialSimulator,
    DirectAttackSimulator as DirectAttackSimulator,
    IndirectAttackSimulator as IndirectAttackSimulator,
)
from ._ordinary import Simulator as Simulator
from ._scenarios import (
    AdversarialScenario as AdversarialScenario,
    AdversarialScenarioJailbreak as AdversarialScenarioJailbreak,
    SupportedLanguages as SupportedLanguages,
)
