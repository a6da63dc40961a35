"""A scripted judge on a real socket, to test evaluations with no model and no key."""

from gradewell.testing._assertions import assert_gates
from gradewell.testing._judge import ScriptedJudge
from gradewell.testing._script import Fault, Odds, ReceivedRequest

__all__ = ["Fault", "Odds", "ReceivedRequest", "ScriptedJudge", "assert_gates"]
