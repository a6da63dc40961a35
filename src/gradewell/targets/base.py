"""The target: the application under test."""

from abc import ABC, abstractmethod

from gradewell.core.step import Step
from gradewell.core.values import Fields


class Target(Step, ABC):
    @abstractmethod
    async def answer(self, inputs: Fields) -> Fields:
        """The application's outputs for one row, or a RowError."""
