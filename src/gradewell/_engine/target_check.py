"""What a target returns is known only once it has run, so its first outputs are checked."""

from gradewell._core.errors import InputError, nearest
from gradewell._core.values import Fields
from gradewell._data.paths import MISSING
from gradewell._engine.plan import Plan

_OUTPUTS_TO_SEE = 5  # one odd row may lack an output; this many in a row is a wrong mapping


class TargetCheck:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._seen = 0
        self._keys: dict[str, None] = {}
        self._lacking = [
            (bound, key) for bound in plan.evaluators for key in bound.binding.from_target_only
        ]
        self._stale = [
            (bound, source)
            for bound in plan.evaluators
            if (source := bound.binding.sources.get("response"))
            and source.outputs
            and source.column
        ]
        self.notice: str | None = None

    def see(self, output: Fields) -> None:
        for bound, source in self._stale:
            calls = bound.binding.sources.get("tool_calls")
            if calls and calls.in_output(output) is not MISSING:
                continue  # they are scored, and the column is not
            if self.notice is None and source.in_output(output) is MISSING:
                self.notice = (
                    f"The target returned no response (only {', '.join(output) or 'nothing'}), so "
                    f"{bound.name} scored the data's own column. "
                    "Map response to score the target's."
                )
        if not self._lacking:
            return
        self._seen += 1
        self._keys |= dict.fromkeys(output)
        self._lacking = [
            (bound, key)
            for bound, key in self._lacking
            if bound.binding.sources[key].in_output(output) is MISSING
            and not (bound.step.takes.conversation and "conversation" in output)
        ]
        if self._lacking and self._seen >= min(_OUTPUTS_TO_SEE, self._plan.spec.size):
            raise self._error()

    def _error(self) -> InputError:
        bound, key = self._lacking[0]
        wanted = bound.binding.sources[key].outputs[0]
        columns = self._plan.dataset.columns
        guess = nearest(wanted, [*self._keys, *columns]) or next(iter(self._keys), "NAME")
        cure = self._plan.job.suggest_mapping(key, guess)
        if guess not in columns:
            cure = cure.replace("${data.", "${target.")
        return InputError(
            f'The target returns no "{wanted}", which {bound.name} needs.\n'
            f"It returns: {', '.join(self._keys) or 'nothing'}. "
            f"The columns are: {', '.join(columns)}. Try {cure}"
        )
