"""gradewell check"""

from gradewell._cli.console import (
    BaselineOption,
    Exit,
    GateOption,
    JsonOption,
    OutputOption,
    RunArgument,
    StoreOption,
    command,
    print_json,
)
from gradewell._cli.execution import Presentation, conclude
from gradewell._cli.runs import stored_run
from gradewell._core.errors import InputError


@command(
    "gradewell check latest --gate 'groundedness>=4' --gate 'errors<=2%'",
    "gradewell check new-prompt --baseline baseline.json -o junit.xml -o summary.md",
)
def check(
    run: RunArgument = "latest",
    gate: GateOption = None,
    baseline: BaselineOption = None,
    output: OutputOption = None,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> Exit:
    """Check a stored run against gates: these, or else its own. The exit code is 1 if one fails."""
    from gradewell._api.gating import gate_run
    from gradewell._reports.gates.conditions import check_gates, parse_gates
    from gradewell._reports.render.exports import export_path

    with stored_run(run, store) as scored:
        spec = scored.record.spec
        if not gate:
            gate, baseline = ([], baseline) if baseline else (spec.gates, spec.baseline)
        if not gate and not baseline:
            raise InputError("There is nothing to check. Give --gate or --baseline.")
        check_gates(parse_gates(gate, has_baseline=baseline is not None), spec)
        files = [export_path(each, spec.data.path) for each in output or []]
        gating = gate_run(scored, gate, baseline, store)
        ending = conclude(scored, gating, baseline, files, Presentation(store, as_json))
    if as_json:
        print_json(ending.numbers)
    return ending.code
