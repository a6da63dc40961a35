"""Simulated users and attacks, with the Azure SDK's names. The modules here are private."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gradewell.simulator._adversarial import (
        AdversarialSimulator,
        DirectAttackSimulator,
        IndirectAttackSimulator,
    )
    from gradewell.simulator._ordinary import Simulator
    from gradewell.simulator._scenarios import (
        AdversarialScenario,
        AdversarialScenarioJailbreak,
        SupportedLanguages,
    )

__all__ = [
    "AdversarialScenario",
    "AdversarialScenarioJailbreak",
    "AdversarialSimulator",
    "DirectAttackSimulator",
    "IndirectAttackSimulator",
    "Simulator",
    "SupportedLanguages",
]

_HOMES = {
    "AdversarialScenario": "_scenarios",
    "AdversarialScenarioJailbreak": "_scenarios",
    "AdversarialSimulator": "_adversarial",
    "DirectAttackSimulator": "_adversarial",
    "IndirectAttackSimulator": "_adversarial",
    "Simulator": "_ordinary",
    "SupportedLanguages": "_scenarios",
}

if not TYPE_CHECKING:  # or a type checker would accept any name

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return list(__all__)
