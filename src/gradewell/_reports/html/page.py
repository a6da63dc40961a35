"""Templates, and the shell that makes a page of one self-contained file."""

import base64
import hashlib
from datetime import UTC, datetime
from functools import cache
from importlib.resources import files
from typing import TextIO

import jinja2
import msgspec
from markupsafe import Markup

from gradewell import __version__
from gradewell._reports import wording

_PACKAGE = "gradewell._reports.html"


@cache
def environment() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(_PACKAGE),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters.update(
        number=wording.number,
        percent=wording.percent,
        interval=wording.interval,
        counted=wording.counted,
        grouped="{:,}".format,
        moment=_moment,
        script_json=_script_json,
    )
    return templates


def write_page(template: str, file: TextIO, **context: object) -> None:
    style, script = _asset("report.css"), _asset("rows.js")
    policy = (
        f"default-src 'none'; style-src '{_hash(style)}'; script-src '{_hash(script)}'; "
        "base-uri 'none'; form-action 'none'"
    )
    page = environment().get_template(template)
    file.writelines(
        page.generate(style=style, script=script, policy=policy, version=__version__, **context)
    )


def _asset(name: str) -> Markup:
    return Markup((files(_PACKAGE) / "static" / name).read_text(encoding="utf-8"))


def _hash(text: str) -> str:
    return "sha256-" + base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()


def _script_json(value: object) -> Markup:
    """With no "<" in it, no text can close the script element or open a comment there."""
    return Markup(msgspec.json.encode(value).decode().replace("<", "\\u003c"))


def _moment(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M} UTC"
