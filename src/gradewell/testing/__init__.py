"""A scripted judge on a real socket, to test evaluations with no model and no key."""

from gradewell.testing.judge import ScriptedJudge
from gradewell.testing.script import Fault, ReceivedRequest

__all__ = ["Fault", "ReceivedRequest", "ScriptedJudge"]
