"""OpenAI's graders, computed here from their JSON definitions."""

from gradewell._evaluators.graders.grader import build_grader

__all__ = ["build_grader"]
