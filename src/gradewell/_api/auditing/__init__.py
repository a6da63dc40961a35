"""Auditing a run's judges: what there is to audit, and asking them through the engine."""
