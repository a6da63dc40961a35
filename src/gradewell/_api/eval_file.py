"""Writing a definition as eval.yaml."""

import msgspec
import yaml

from gradewell._engine.definition import Definition
from gradewell._prompts.yaml_loader import PlainLoader


class _Dumper(yaml.SafeDumper):
    # Text is quoted if our reader, or any other, would take it for a number or the like.
    yaml_implicit_resolvers = {  # noqa: RUF012
        **yaml.SafeDumper.yaml_implicit_resolvers,
        **PlainLoader.yaml_implicit_resolvers,
    }

    def represent_text(self, text: str) -> yaml.ScalarNode:
        lines = text.split("\n")
        style = "|" if len(lines) > 1 else None
        if not all(line.isprintable() for line in lines):
            style = '"'  # the only one that keeps every character
        return self.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _Dumper.represent_text)


def yaml_of(definition: Definition) -> str:
    document = msgspec.json.decode(msgspec.json.encode(definition))
    return yaml.dump(document, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=100)
