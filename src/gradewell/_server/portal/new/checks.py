"""What must hold before a step is left for a later one."""

from gradewell._core.errors import InputError
from gradewell._server.portal.new.draft import Step
from gradewell._server.portal.new.setup import Setup

_MOST_CHARACTERS = {"name": 200, "description": 10_000, "tags": 2000}


def check(step: Step, setup: Setup) -> None:
    match step:
        case "target":
            _check_target(setup)
        case "data":
            _ = setup.data
        case "metrics":
            _check_metrics(setup)
        case "mapping":
            _check_mapping(setup)


def in_words(names: list[str]) -> str:
    return " and ".join(name.replace("_", " ") for name in names)


def _check_target(setup: Setup) -> None:
    for field, most in _MOST_CHARACTERS.items():
        if len(getattr(setup.draft, field)) > most:
            raise InputError(f"The {field} may have {most:,} characters at most.")
    _ = setup.target


def _check_metrics(setup: Setup) -> None:
    if not setup.picks and not setup.target:
        raise InputError("Choose at least one metric. Only a target can be run without any.")
    for pick in setup.picks:
        if pick.fault:
            raise InputError(f"{pick.title} cannot run. {pick.fault}")


def _check_mapping(setup: Setup) -> None:
    if missing := setup.wiring.missing(setup.target_needs, "target"):
        raise InputError(f"The target needs {in_words(missing)}. Choose the column to send it.")
    for pick in setup.picks:
        if pick.missing:
            lack = f"{pick.title} needs {in_words(pick.missing)}."
            raise InputError(f"{lack} Choose where that comes from, or drop the metric.")
        sources = {name: setup.wiring.wire("metrics", name).source for name in pick.needs.required}
        response = sources.pop("response", None)
        if twins := [name for name, source in sources.items() if source == response]:
            raise InputError(
                f"{pick.title} would check the response against itself. "
                f"Choose another column for {in_words(twins)}."
            )
