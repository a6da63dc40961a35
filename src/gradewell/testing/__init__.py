"""A scripted judge on a real socket, to test evaluations with no model and no key."""

from gradewell.testing.assertions import assert_gates
from gradewell.testing.judge import ScriptedJudge
from gradewell.testing.script import Fault, Odds, ReceivedRequest

__all__ = ["Fault", "Odds", "ReceivedRequest", "ScriptedJudge", "assert_gates"]
