"""What MkDocs needs to make a site of docs/, whose pages are written to be read on GitHub too.

The two references are filled in from the code. A file outside docs/ that a page links to becomes a
page under repository/, and a link to one that stands alone on its line shows the file in place.
"""

import importlib
import logging
import os
import re
from pathlib import Path

import griffe
from mkdocs.structure.files import File
from typer.main import get_command

from gradewell._cli.commands import app
from gradewell._core.step import Step
from gradewell._evaluators.options import options_of

ROOT = Path(__file__).resolve().parents[1]
DOCS = ROOT / "docs"
COPIES = DOCS / "repository"  # exists only in the site
MODULES = ("gradewell", "gradewell.simulator", "gradewell.testing")
CODE_OR_LINK = re.compile(r"(?ms:^```.*?^```$)|`[^`\n]*`|\]\((?!\w+:)([^)#]+)")
LONE_LINK = re.compile(r"(?<=\n\n)\[[^]]+\]\((\.\./[^)#]+)\)(?=\n\n)")
NAMED_FENCE = re.compile(r"^```(\w+) (\S+)$", re.MULTILINE)
UNSEARCHED = "---\nsearch: {exclude: true}\n---\n"

log = logging.getLogger("mkdocs.hooks")  # a warning fails the build


def commands(command, name="gradewell", parent=None):
    context = command.make_context(name, [], parent, resilient_parsing=True, terminal_width=80)
    if not command.help:
        log.warning("%s has no help.", context.command_path)
    yield f"## {context.command_path}\n\n```text\n{command.get_help(context)}\n```"
    for key, subcommand in getattr(command, "commands", {}).items():
        yield from commands(subcommand, key, context)


def python_names():
    for module in map(importlib.import_module, MODULES):
        aliases = {f"_{name}" for name in module.__all__}  # Azure's spellings
        public = set(module.__all__) - aliases - {"__version__"}
        for name in sorted(public, key=lambda name: (name[0].isupper(), name)):  # functions first
            value = getattr(module, name)
            if not value.__doc__:
                log.warning("%s.%s has no docstring.", module.__name__, name)
            yield f"::: {module.__name__}.{name}\n    options:"
            yield f"      show_root_full_path: {module.__name__ != 'gradewell'}"
            if isinstance(value, type) and issubclass(value, Step):  # its members are the engine's
                yield "      members: false\n      inherited_members: false"
            if getattr(value, "keyword", ""):
                yield usage(value)


def usage(evaluator):
    """Its name, and its options in the words that the portal shows."""
    options = (f"- `{name}`: {each.help}" for name, each in options_of(evaluator).items())
    return "\n".join([f"\nOn the command line: `-e {evaluator.keyword}`.\n", *options, ""])


class FieldComments(griffe.Extension):
    """Shows the comment at the end of a field's line as its description."""

    def on_attribute_instance(self, *, attr, agent, **_):
        comment = agent.code.split("\n")[attr.endlineno - 1].partition("  # ")[2]
        if comment and not attr.docstring and not comment.startswith(("type:", "noqa")):
            attr.docstring = griffe.Docstring(f"{comment[0].upper()}{comment[1:]}.", parent=attr)


def listing(path, title):
    if path.is_dir():
        files = sorted(each for each in path.iterdir() if each.is_file())
        return "\n\n".join(listing(each, each.name) for each in files)
    language = {".py": "python", ".yml": "yaml", ".yaml": "yaml"}.get(path.suffix, "text")
    return f'````{language} title="{title}"\n{path.read_text("utf-8").rstrip()}\n````'


def for_the_site(text, source, page, linked):
    """The Markdown of `source` as `page`. What it links to outside docs/ is added to `linked`."""

    def relink(found):
        if not found[1] or not (target := (source.parent / found[1]).resolve()).exists():
            return found[0]
        if not target.is_relative_to(DOCS):
            linked.append(target)
            target = page_for(target)
        return f"]({os.path.relpath(target, page.parent)}"

    text = LONE_LINK.sub(lambda link: listing(source.parent / link[1], Path(link[1]).name), text)
    return NAMED_FENCE.sub(r'```\1 title="\2"', CODE_OR_LINK.sub(relink, text))


def page_for(path):
    name = path.relative_to(ROOT).as_posix().lstrip(".")  # MkDocs leaves out hidden files
    return COPIES / f"{name.removesuffix('.md')}.md"


def on_files(files, config):
    generated = {
        "reference/commands.md": "\n\n".join(commands(get_command(app))),
        "reference/python.md": "\n".join(python_names()),
    }
    linked = [ROOT / "CHANGELOG.md"]
    for file in files.documentation_pages():
        path = DOCS / file.src_uri
        text = for_the_site(file.content_string, path, path, linked)
        file.content_string = f"{text}\n{generated.get(file.src_uri, '')}"
    for path in linked:  # which grows, as those pages have links too
        name = page_for(path).relative_to(DOCS).as_posix()
        if name in files.src_uris:
            continue
        if path.suffix == ".md":
            text = for_the_site(path.read_text("utf-8"), path, page_for(path), linked)
        else:
            text = f"{UNSEARCHED}# `{path.name}`\n\n{listing(path, path.relative_to(ROOT))}"
        files.append(File.generated(config, name, content=text))
