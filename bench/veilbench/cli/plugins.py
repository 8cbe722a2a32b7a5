"""Defines `bench new`, `bench check` and `bench list`."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Annotated

from rich.console import RenderableType
from typer import Argument, Exit, Option

from veilbench.cli import options
from veilbench.cli.console import notice, progress, show
from veilbench.core.errors import unknown
from veilbench.core.formatting import count, format_settings, format_value
from veilbench.report.terminal import Labelled, plain, warning_lines

if TYPE_CHECKING:
    from veilbench.core.plugin import Plugin

NAME_WIDTH, SETTING_WIDTH = 16, 28


def new(
    kind: Annotated[str, Argument(metavar="defense|attack|dataset", help="What to write.")],
    name: Annotated[str, Argument(metavar="NAME", help="Its name, which its file also gets.")],
    torch: Annotated[bool, Option("--torch", help="Write the defense as a PyTorch loss.")] = False,
) -> None:
    """Write a working example of a defense, an attacker or a dataset, for you to edit."""
    from veilbench.cli.scaffold import write_new

    paths, steps = write_new(kind, name, torch)
    show(plain("\n  ".join([f"Wrote {' and '.join(map(str, paths))}. Next:", *steps])))


def check(
    name: Annotated[str, Argument(metavar="NAME|MODULE:CLASS|FILE.toml", help="What to test.")],
    settings: options.Settings = None,
) -> None:
    """Test that a defense, an attacker or a dataset's description works correctly."""
    from veilbench.cli.contract_checks import check_plugin
    from veilbench.cli.dataset_check import check_dataset, find_described_table
    from veilbench.runner.resolve import parse_settings

    with progress() as stages:
        stages(f"Checking {name}")(0)
        given = parse_settings(settings)
        table = find_described_table(name, given)
        found = check_dataset(table) if table else None
        results = found.results if found else check_plugin(name, given)
    failed = sum(problem is not None for problem in results.values())
    outcome = f"failed {failed}" if failed else f"passed {len(results)}"
    warned = f", with {count(len(found.warnings), 'warning')}" if found and found.warnings else ""
    show(plain(f"{name} {outcome} of {len(results)} checks{warned}.", "bold"))
    for title, problem in results.items():
        if problem is None:
            show(Labelled("ok      ", title))
        else:
            show(Labelled("FAILED  ", f"{title}: {problem}", "red"))
    if found:
        show("", *map(plain, found.facts), *warning_lines(found.warnings))
    raise Exit(int(failed > 0))


def list_plugins(
    name: Annotated[
        str | None, Argument(metavar="[NAME]", help="Show only this one, with its settings.")
    ] = None,
    verbose: options.Verbose = False,
) -> None:
    """List the defenses, attackers, encoders and datasets."""
    from veilbench.runner import catalog

    sections: dict[str, Mapping[str, type[Plugin]]] = {
        "Defenses": catalog.defenses(),
        "Attackers (`all` runs each, and a blend of the best)": catalog.attackers(),
        "Attackers that join every run to which they apply": catalog.specialised_attackers(),
        "Encoders": catalog.encoders(),
        "Datasets": catalog.datasets(),
    }
    if name:
        named = [plugins[name] for plugins in sections.values() if name in plugins]
        if not named:
            raise unknown("name", name, [each for own in sections.values() for each in own])
        for plugin in named:
            show(*_described(name, plugin, with_settings=True))
        return
    for title, plugins in sections.items():
        show(plain(title, "bold underline"))
        for each, plugin in plugins.items():
            show(*_described(each, plugin, verbose))
        show("")
    notice("`bench list NAME` shows the settings of one. Change them with --set KEY=VALUE.")


def _described(name: str, plugin: type["Plugin"], with_settings: bool) -> Iterator[RenderableType]:
    yield from _entry(name, plugin.summary(), NAME_WIDTH, "bold")
    if not with_settings:
        return
    if paper := vars(plugin).get("paper"):
        yield Labelled(" " * NAME_WIDTH, f"Source: {paper}")
    for key, field in plugin.model_fields.items():
        default = "(required)" if field.is_required() else format_value(field.default)
        yield from _entry(f"  {key}={default}", field.description or "", SETTING_WIDTH)
    for family, defaults in plugin.defaults_for.items():
        yield from _entry(f"  Defaults for {family}:", format_settings(defaults), SETTING_WIDTH)
    if grid := getattr(plugin, "grid", ()):
        yield from _entry("  A sweep tries:", ", ".join(map(format_settings, grid)), SETTING_WIDTH)


def _entry(label: str, text: str, indent: int, style: str = "") -> list[RenderableType]:
    """Puts a text beside its label, or below a label that is too long for that."""
    if len(label) < indent:
        return [Labelled(label.ljust(indent), text, style)]
    return [plain(label, style), Labelled(" " * indent, text)]
