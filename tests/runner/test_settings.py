import pytest
from made_tables import people

from veilbench import Data, Defense
from veilbench.core.errors import InputError
from veilbench.core.spec import RunSpec
from veilbench.runner.grids import read_grids, specs_of
from veilbench.runner.resolve import loader_of, resolve


class Sized(Data):
    name = "sized"
    size: int = 200

    def rows(self):
        return {"data": people(self.size), "secret": "gender", "task": "passed"}


class Cut(Defense):
    name = "cut"
    grid = ({"size": 1}, {"size": 2})
    size: int = 3

    def fit(self, rows):
        return lambda values, rng: values[:, : self.size]


def sizes(spec):
    return resolve(spec).defense.size, loader_of(spec).size


@pytest.mark.parametrize(
    ("settings", "expected", "spelled"),
    [
        ({"defense.size": 4}, (4, 200), "--set defense.size=4"),
        ({"dataset.size": 90}, (3, 90), "--set dataset.size=90"),
        ({"defense.size": 4, "size": 90}, (4, 90), "--set defense.size=4 --set dataset.size=90"),
    ],
)
def test_an_owners_name_makes_a_shared_key_plain(settings, expected, spelled):
    spec = RunSpec(Cut, dataset=Sized, settings=settings)
    assert (sizes(spec), resolve(spec).warnings) == (expected, ())
    assert resolve(spec).spec.command.endswith(f"--attack all {spelled}")


def test_a_bare_shared_key_reaches_every_owner_and_says_so():
    spec = RunSpec(Cut, dataset=Sized, settings={"size": 90})
    ((kind, text),) = resolve(spec).warnings
    assert (sizes(spec), kind) == ((90, 90), "shared-setting")
    assert "defense.size or dataset.size" in text


def test_an_owners_name_changes_nothing_where_it_is_not_needed():
    bare = {"size": 4, "units": 8, "students": 9}
    named = {"defense.size": 4, "encoder.units": 8, "dataset.students": 9}
    one, other = (RunSpec("gan", dataset="clicks-sim", settings=each) for each in (bare, named))
    assert (resolve(one), loader_of(one)) == (resolve(other), loader_of(other))


@pytest.mark.parametrize("key", ["dataset.alpha", "defence.alpha"])
def test_a_wrong_owner_gets_the_nearest_key(key):
    with pytest.raises(InputError, match=r"'defense\.alpha'"):
        resolve(RunSpec("gan", dataset="mooc-sim", settings={key: 1}))


def test_a_defenses_grid_reaches_the_defense_alone(tmp_path):
    def swept(settings):
        return [sizes(r) for r in specs_of([{"defense": Cut, "dataset": Sized, "set": settings}])]

    assert swept({}) == [(1, 200), (2, 200)]
    assert swept({"dataset.size": [60, 90]}) == [(1, 60), (1, 90), (2, 60), (2, 90)]
    (tmp_path / "grid.toml").write_text("[set]\ndefense.size = [3, 4]\n")
    assert swept(read_grids(tmp_path / "grid.toml")[0]["set"]) == [(3, 200), (4, 200)]
