"""Generates the manual's reference from the code: the commands, the settings and the record."""

import ast
import inspect
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise

import typer

from veilbench.cli.app import app
from veilbench.core import record
from veilbench.core.formatting import format_settings, format_value
from veilbench.core.plugin import Plugin
from veilbench.core.versions import is_built_in
from veilbench.runner import catalog


def table(headers: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Returns a table whose cells are Markdown."""
    lines = [f"| {' | '.join(row)} |" for row in (headers, *rows)]
    return "\n".join([lines[0], "|---" * len(headers) + "|", *lines[1:]])


def commands(group: typer.core.TyperGroup, prefix: str = "bench") -> Iterator[str]:
    """Yields the help of each command, as paragraphs."""
    for name, command in sorted(group.commands.items()):
        if isinstance(command, typer.core.TyperGroup):
            yield from commands(command, f"{prefix} {name}")
            continue
        context = typer.Context(command)
        usage = " ".join([prefix, name, *command.collect_usage_pieces(context)])
        # In a help text, "\b" starts a part that is not rewrapped, such as an example.
        about, *verbatim = (command.help or "").split("\b")
        yield from (f"## {prefix} {name}", about.strip())
        yield "\n".join(["```text", f"Usage: {usage}", *(e.rstrip() for e in verbatim), "```"])
        helps = filter(None, (each.get_help_record(context) for each in command.params))
        if lines := [f"- `{flag}` {' '.join(text.split())}".rstrip() for flag, text in helps]:
            yield "\n".join(lines)


def settings(plugins: Mapping[str, type[Plugin]]) -> Iterator[str]:
    """Yields a section for each built-in plug-in, with its settings and their defaults."""
    for name, plugin in plugins.items():
        if not is_built_in(plugin):
            continue
        yield from (f"### {name}", plugin.summary())
        rows = []
        for key, field in plugin.model_fields.items():
            default = "" if field.is_required() else format_value(field.default)
            meaning = " ".join((field.description or "").split())
            rows.append([f"`{key}`", default and f"`{default}`", meaning])
        if rows:
            yield table(("Setting", "Default", "Meaning"), rows)
        for family, defaults in plugin.defaults_for.items():
            yield f"Defaults for {family} inputs: `{format_settings(defaults)}`."
        if grid := [format_settings(each) for each in getattr(plugin, "grid", ())]:
            yield f"Default grid: {', '.join(f'`{e}`' if e else 'the defaults' for e in grid)}."


def record_keys() -> Iterator[str]:
    """Yields a table of keys for the record, and for each object that it holds."""
    # Python keeps no docstring of an attribute, so they are read from the source.
    source = {
        node.name: node.body
        for node in ast.parse(inspect.getsource(record)).body
        if isinstance(node, ast.ClassDef)
    }
    models = [record.Record, record.ProtectRecord]
    # The list grows, as each model names those that it holds.
    for model in models:
        bases = [each for each in reversed(model.__mro__) if each.__name__ in source]
        if model is record.ProtectRecord:
            bases = [model]
        rows = []
        for key, after in (pair for base in bases for pair in pairwise(source[base.__name__])):
            if not (isinstance(key, ast.AnnAssign) and isinstance(after, ast.Expr)):
                continue
            meaning = " ".join(ast.literal_eval(after.value).split())
            for name in re.findall(r"\w+", ast.unparse(key.annotation)):
                if name in source:
                    meaning += f" See [{name}](#{name.lower()})."
                    if getattr(record, name) not in models:
                        models.append(getattr(record, name))
            rows.append([f"`{key.target.id}`", meaning])
        yield from (f"## {model.__name__}", inspect.getdoc(model), table(("Key", "Holds"), rows))


def reference_blocks() -> dict[str, list[str]]:
    """Returns the paragraphs of each block of the reference, by its name."""
    defenses = catalog.defenses().built_in
    credits = ([f"`{name}`", *each.credits().values()] for name, each in defenses.items())
    attackers = catalog.attackers() | catalog.specialised_attackers()
    about_attackers = (
        [
            f"`{name}`",
            "Where it applies" if each.threat_model else "With `--attack`",
            each.summary(),
        ]
        for name, each in attackers.items()
        if is_built_in(each)
    )
    return {
        "commands": [*commands(typer.main.get_command(app))],
        "defenses": [table(("Defense", "What it releases", "From"), credits)],
        "attackers": [table(("Attacker", "Runs", "Method"), about_attackers)],
        "defense-settings": [*settings(defenses)],
        "encoder-settings": [*settings(catalog.encoders())],
        "dataset-settings": [*settings(catalog.built_in_datasets())],
        "record": [*record_keys()],
    }
