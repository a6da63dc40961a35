"""Gates and rows as tests, and a scripted judge on a real socket, which needs no model or key."""

from gradewell.testing._assertions import assert_gates
from gradewell.testing._judge import ScriptedJudge
from gradewell.testing._row_tests import row_tests
from gradewell.testing._script import Fault, Odds, ReceivedRequest

__all__ = ["Fault", "Odds", "ReceivedRequest", "ScriptedJudge", "assert_gates", "row_tests"]
