"""`bench list`."""

from collections.abc import Mapping

from rich.padding import Padding
from rich.table import Table

from veilbench import catalog
from veilbench.bench.plugins import Plugin, spell
from veilbench.cli.console import show
from veilbench.leaderboard.terminal import plain, spell_settings


def show_plugins() -> None:
    _show_kind("Defenses (change a setting with --set KEY=VALUE)", catalog.defenses())
    _show_kind("Attackers (`all` runs each, and a blend of the best)", catalog.attackers())
    _show_kind("Encoders", catalog.encoders())
    _show_kind("Datasets (`bench data list` has their terms)", catalog.datasets())


def _show_kind(title: str, plugins: Mapping[str, type[Plugin]]) -> None:
    show(plain(title, "bold underline"))
    for name, plugin in plugins.items():
        show(plain(name, "bold") + plain(f": {plugin.summary()}", "not bold"))
        settings = Table.grid(padding=(0, 2))
        settings.add_column(min_width=24)
        for key, field in plugin.model_fields.items():
            default = "(required)" if field.is_required() else spell(field.default)
            settings.add_row(plain(f"{key}={default}"), plain(field.description or "", "dim"))
        for family, defaults in plugin.defaults_for.items():
            settings.add_row(plain(f"({family})"), plain(spell_settings(defaults)))
        if grid := getattr(plugin, "grid", ()):
            settings.add_row(plain("(sweep)"), plain(", ".join(map(spell_settings, grid))))
        if plugin.model_fields:
            show(Padding(settings, (0, 0, 0, 4), expand=False))
    show("")
