"""Says what to use in place of the Azure SDK's module of this name."""

raise ImportError(
    "gradewell has no red_team. To attack an application, use AdversarialSimulator, "
    "DirectAttackSimulator or IndirectAttackSimulator from gradewell.simulator, "
    "or the command `gradewell attack`."
)
