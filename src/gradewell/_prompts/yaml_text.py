"""YAML text as plain values, with errors that name the line."""

from typing import TYPE_CHECKING, Any

from gradewell._core.errors import InputError
from gradewell._core.lookalikes import to_blame

if TYPE_CHECKING:
    from gradewell._prompts.yaml_loader import IsText


def parse_yaml(text: str, *, origin: str, is_text: "IsText | None" = None) -> Any:
    """The one document in the text, or None. `no`, `2024-06-01`, `1:30` and `007` stay strings."""
    import yaml

    from gradewell._prompts.yaml_loader import PlainLoader

    try:
        loader = PlainLoader(text)
        loader.is_text = is_text
        return loader.get_single_data()
    except yaml.MarkedYAMLError as error:
        # PyYAML's own message quotes the line, which may hold a key.
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        problem = str(error.problem)
        if error.context and error.context_mark:
            problem += f" ({error.context}, line {error.context_mark.line + 1})"
        if problem.startswith("expected ',' or"):  # as for {default: Why?}
            problem += ". Inside { } or [ ], put quotes round text that holds one of ?,[]{}"
        if problem.startswith(r"found character '\t'"):
            problem = "it holds a tab. Type spaces instead"
        line, problem = to_blame(text, lambda t: yaml.load(t, PlainLoader)) or (line, problem)
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        problem = f"it holds the control character U+{error.character:04X}. Remove it"
    except RecursionError:
        raise InputError(f"{origin}: the YAML is nested too deeply. Flatten it.") from None
    raise InputError(f"{origin}, line {line}: the YAML is wrong: {problem}.")


def yaml_of(fields: dict[str, Any]) -> str:
    """Text that `parse_yaml` reads back as it was. Empty if there are no fields."""
    import yaml

    from gradewell._prompts.yaml_loader import PlainDumper

    options: dict[str, Any] = {"sort_keys": False, "allow_unicode": True, "width": 2**30}
    return str(yaml.dump(fields, Dumper=PlainDumper, **options)) if fields else ""
