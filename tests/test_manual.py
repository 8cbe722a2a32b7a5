"""What `mkdocs build --strict` cannot check: that the manual agrees with the code."""

import inspect
import re
import shlex
from pathlib import Path

import pytest
import typer

import veilbench
from veilbench.api.files import AuditOptions, ProtectOptions
from veilbench.cli.app import app
from veilbench.core import record

ROOT = Path(__file__).parents[1]


def text_of(*pages):
    return "\n".join(page.read_text("utf-8") for page in pages)


def test_every_command_in_the_manual_has_valid_flags():
    text = text_of(*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")).replace("\\\n", " ")
    blocks = "\n".join(re.findall(r"```sh\n(.*?)```", text, re.DOTALL))
    lines, program = re.findall(r"^bench (.+)", blocks, re.MULTILINE), typer.main.get_command(app)
    assert len(lines) > 30
    for line in lines:
        command, words = program, shlex.split(line, comments=True)
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        # This parses the line, and runs nothing.
        command.make_context(line, words)


@pytest.mark.parametrize(
    ("function", "options"),
    [
        ("audit", AuditOptions.__annotations__.keys()),
        ("protect", ProtectOptions.__annotations__.keys() - AuditOptions.__annotations__),
    ],
)
def test_every_option_is_in_its_functions_docstring(function, options):
    documented = re.findall(r"^    (\w+): ", inspect.getdoc(getattr(veilbench, function)), re.M)
    assert options <= set(documented)


def test_every_public_name_is_in_the_reference():
    text = text_of(ROOT / "docs/python.md", ROOT / "docs/plugins.md")
    assert set(veilbench.__all__) <= set(re.findall(r"(?:veilbench|api)\.(\w+)", text))


def test_every_key_of_a_record_is_in_the_reference():
    text = text_of(ROOT / "docs/record-keys.md")
    sections = dict(re.findall(r"^## (\w+)\n(.*?)(?=^## |\Z)", text, re.DOTALL | re.MULTILINE))
    assert {"Record", "Leakage", "Verdict"} <= sections.keys()
    sections["ProtectRecord"] += sections["Record"]
    for name, section in sections.items():
        stored = {key for key, f in getattr(record, name).model_fields.items() if not f.exclude}
        assert stored == set(re.findall(r"^\| `(\w+)` \|", section, re.MULTILINE))


def test_every_example_is_included_in_a_page():
    included = re.findall(r'^--8<-- "(.+)"$', text_of(*ROOT.glob("docs/*.md")), re.MULTILINE)
    assert {ROOT / each for each in included} == set(ROOT.glob("examples/*.py"))
