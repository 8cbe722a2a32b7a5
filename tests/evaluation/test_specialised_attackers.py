"""Attackers that have a threat model: how they are found, and what they are given."""

import dataclasses
import json
import sys
import textwrap

import numpy as np
import pandas as pd
import pytest
from builders import cell, score, some_reviews, toy, unstratified
from made_texts import texts_and_vectors

import veilbench
import veilbench.attacks
from veilbench import Attacker, Defense
from veilbench.core import threat_models
from veilbench.core.dataset import Dataset
from veilbench.core.inputs import Table
from veilbench.core.secrets import Attribute
from veilbench.core.splits import make_splits
from veilbench.core.threat_models import Attempt, CandidateWords, Linker, WordAttempt
from veilbench.core.words import words_of
from veilbench.runner import catalog
from veilbench.runner.evaluate import evaluate_one

QUICK = "--attack linear --folds 1"
SET_ATTACK = """
    import numpy as np
    from veilbench import Attacker
    from veilbench.core.threat_models import Attempt, ReleasedBags

    class Parity(Attacker):
        name, threat_model = "a-parity", ReleasedBags

        def attack(self, threat):
            threat.rng.random(100)
            rows = threat.view("as-is")
            parts = (threat.validation, rows.validation), (threat.test, rows.test)
            sums = [bags.sums(values[bags.positions])[:, 0] for bags, values in parts]
            yield Attempt("parity", *(np.eye(2)[each.astype(int) % 2] for each in sums))
"""
LINKAGE_ATTACK = """
    from veilbench import Attacker
    from veilbench.core.threat_models import Linkage, Linker

    class Unscramble(Attacker):
        name, threat_model = "a-unscramble", Linkage

        def attack(self, threat):
            def embed(rows, released, person):
                return threat.auxiliary[rows, :1] * 7919 % 1009, released[:, :1]

            yield Linker("unscramble", embed)
"""


@pytest.fixture
def attacks_folder(home, monkeypatch):
    """Returns a function that drops a file into attacks/, in front of any built-in of its name."""
    folder = home / "dropped"
    folder.mkdir()
    monkeypatch.setattr(veilbench.attacks, "__path__", [str(folder), *veilbench.attacks.__path__])
    catalog.attackers()
    loaded = {name: each for name, each in sys.modules.items() if name.startswith(catalog.ATTACKS)}

    def forget():
        catalog.attackers.cache_clear()
        catalog.specialised_attackers.cache_clear()
        catalog.problems.clear()

    def drop(name, source):
        (folder / f"{name}.py").write_text(textwrap.dedent(source))
        sys.modules.pop(f"{catalog.ATTACKS}.{name}", None)
        # An import sets this attribute of the package, which must be restored too.
        monkeypatch.setattr(veilbench.attacks, name, None, raising=False)
        sys.path_importer_cache.pop(str(folder), None)
        forget()

    yield drop
    forget()
    for file in folder.glob("*.py"):
        sys.modules.pop(f"{catalog.ATTACKS}.{file.stem}", None)
    sys.modules.update(loaded)


def parity_of_bags(people=200, rows_each=4):
    """The secret is the parity of the sum of a person's values, which no summary shows."""
    person = np.repeat(np.arange(people), rows_each)
    values = np.random.default_rng(0).integers(1000, size=len(person))
    secret = np.bincount(person, values).astype(int)[person] % 2
    return Dataset("bags", Table(values[:, None] * 1.0), (), (Attribute("s", secret, 2),), person)


def write_codes(path):
    """Writes a table in which everyone has a code of their own, and a secret."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"code": rng.permutation(200), "s": rng.integers(2, size=200)})
    table.to_csv(path, index=False)


def with_attacker(run, attacker):
    return dataclasses.replace(run, specialised_attackers=(*run.specialised_attackers, attacker))


def test_classifiers_and_specialised_attackers_are_listed_apart():
    assert {"linear", "mlp"} <= catalog.attackers().keys()
    assert not any(cls.threat_model for cls in catalog.attackers().values())
    assert {"balance", "linkage", "word-recovery"} <= catalog.specialised_attackers().keys()
    assert [each.name for each in cell(attack="all").attackers] == list(catalog.attackers())


def test_a_dropped_in_set_attack_joins_and_changes_no_other_figure(attacks_folder):
    before = score(parity_of_bags())
    attacks_folder("parity", SET_ATTACK)
    after = score(parity_of_bags())
    old, new = before.leakage["s"], after.leakage["s"]
    assert old.whole_person.value < 0.75 < 0.99 < new.whole_person.value
    for name, value in old.whole_person.by_attack.items():
        assert name == "blend" or new.whole_person.by_attack[name] == value
    assert (new.by_attack, new.baselines["chance"]) == (old.by_attack, old.baselines["chance"])
    assert (after.attacks, after.conditions) == (before.attacks, before.conditions)
    # A sweep must not resume from the record that lacks the attack.
    assert after.key != before.key


def test_a_dropped_in_linkage_attack_joins_with_both_kinds_of_knowledge(
    attacks_folder, bench, home, fresh_catalog
):
    (home / "scrambles.py").write_text(
        "from veilbench import Defense\n"
        "class Scrambles(Defense):\n"
        "    name = 'scrambles'\n"
        "    def fit(self, rows):\n"
        "        return lambda values, rng: values[:, :1] * 7919 % 1009\n"
    )
    write_codes("rows.csv")
    attacks_folder("unscramble", LINKAGE_ATTACK)
    # Without the built-in attack, whatever is found is the work of the new one.
    attacks_folder(
        "linkage",
        """
        from veilbench import Attacker
        from veilbench.core.threat_models import Linkage

        class Idle(Attacker):
            name, threat_model = "linkage", Linkage

            def attack(self, threat):
                return []
        """,
    )
    flags = f"--secret s --known code --defense scrambles:Scrambles --output out.csv {QUICK}"
    record = json.loads(bench(f"protect rows.csv {flags} --json").out)
    assert record["link"]["by_attack"] == {"unscramble": 1}
    assert record["exposure"]["linked"]["value"] == 1


@pytest.mark.slow
@pytest.mark.parametrize("factor", [1e-200, 1e200])
def test_an_extreme_scale_hides_no_link(bench, home, fresh_catalog, factor):
    (home / "scales.py").write_text(
        "from veilbench import Defense\n"
        "class Scales(Defense):\n"
        "    name = 'scales'\n"
        "    def fit(self, rows):\n"
        f"        return lambda values, rng: values * {factor}\n"
    )
    write_codes("rows.csv")
    flags = f"--secret s --known code --defense scales:Scales --output out.csv {QUICK}"
    record = json.loads(bench(f"protect rows.csv {flags} --json").out)
    assert record["link"]["value"] == record["exposure"]["linked"]["value"] == 1


@pytest.mark.parametrize("name", ["balance", "linkage", "set-summaries", "word-recovery"])
def test_naming_one_as_an_attack_is_refused(name):
    data = toy(100)
    for attack in (name, catalog.specialised_attackers()[name]):
        with pytest.raises(ValueError, match=f"{name}.*--attack"):
            veilbench.audit(data.inputs.values, data.secrets[0].values, attack=attack)


def test_a_class_with_a_threat_model_from_outside_the_folder_is_refused():
    class Outside(Attacker):
        name, threat_model = "outside", threat_models.ReleasedBags

    with pytest.raises(ValueError, match=r"outside.*attacks/"):
        veilbench.run("none", Outside, dataset="mooc-sim")


def test_a_threat_model_of_the_wrong_type_is_refused():
    with pytest.raises(TypeError, match="Mistyped"):

        class Mistyped(Attacker):
            name, threat_model = "mistyped", "bags"


@pytest.mark.parametrize("source", ["import nothing_of_the_kind", ""], ids=["broken", "emptied"])
@pytest.mark.parametrize("file", veilbench.attacks.REQUIRED)
def test_no_run_starts_without_a_built_in_one(attacks_folder, bench, file, source):
    attacks_folder(file, source)
    done = bench(f"run --dataset mooc-sim --defense none {QUICK}")
    assert (done.status, done.out) == (2, "")
    assert file in done.err


def test_a_missing_classifier_is_a_warning_for_all_alone(attacks_folder):
    attacks_folder("knn", "")
    assert [each.kind for each in cell(attack="all").warnings] == ["missing-attacker"]
    assert cell(attack="linear").warnings == ()


def test_a_broken_file_of_unknown_kind_is_a_warning_whatever_the_attack(attacks_folder):
    attacks_folder("mine", "import nothing_of_the_kind")
    assert "missing-attacker" in score(toy(100)).warning_kinds


def test_an_aimed_one_meets_only_its_own_defense(attacks_folder):
    aimed = SET_ATTACK.replace("\n\n        def", "\n        aimed_at = 'leace'\n\n        def")
    attacks_folder("parity", aimed)
    leak = score(parity_of_bags(60), "leace").leakage["s"]
    assert "parity" in leak.whole_person.by_attack
    assert "parity" not in leak.undefended.whole_person.by_attack
    assert "parity" not in score(parity_of_bags(60)).leakage["s"].whole_person.by_attack


@pytest.mark.parametrize("rows_each", [1, 4])
@unstratified()
def test_what_they_predict_does_not_depend_on_the_answers_of_test_rows(rows_each):
    def attempts_on(data):
        seen = []

        class Watch(Attacker):
            name, threat_model = "watch", threat_models.Classification

            def attack(self, threat):
                seen.append(threat.answers.tolist())
                for built_in in cell().specialised_attackers:
                    seen.extend(each.test.tolist() for each in built_in.attempts(threat))
                return []

        run = dataclasses.replace(with_attacker(cell(), Watch()), whole_file=True)
        assert evaluate_one(run, data).status == "ok"
        return seen

    data = parity_of_bags(80, rows_each)
    flipped = data.secrets[0].values.copy()
    flipped[make_splits(data, 0)[0].test] ^= 1
    before = attempts_on(data)
    assert len(before) > 1
    assert before == attempts_on(dataclasses.replace(data, secrets=(Attribute("s", flipped, 2),)))


class Noise(Defense):
    name = "noise"

    def fit(self, rows):
        return lambda values, rng: rng.normal(size=values.shape)


def linking_by(embed):
    class Links(Attacker):
        name, threat_model = "links", threat_models.UnprotectedVectors

        def attack(self, threat):
            yield Linker("links", embed)

    return evaluate_one(with_attacker(cell(Noise()), Links()), toy(500))


def test_the_order_of_released_rows_does_not_give_the_link_away():
    def by_position(rows, released, person):
        return np.arange(len(rows))[:, None], np.arange(len(rows))[:, None]

    assert linking_by(by_position).link.by_attack["links"] < 0.1


@pytest.mark.parametrize(
    "embed",
    [
        lambda rows, released, person: (released, released * np.nan),
        lambda rows, released, person: (released[1:], released[1:]),
    ],
)
def test_points_that_cannot_be_matched_fail_the_run(embed):
    record = linking_by(embed)
    assert record.status == "failed"
    assert "links" in record.error


def test_a_new_reader_of_texts_competes_with_the_built_in_one():
    data = some_reviews()
    secret = data.secrets[0]

    class Oracle(Attacker):
        name, threat_model = "oracle", threat_models.SharedTexts

        def attack(self, threat):
            if np.array_equal(threat.answers, secret.values[threat.known]):
                truth = secret.indicators()
                yield Attempt("oracle", truth[threat.validation], truth[threat.test])

    run = with_attacker(cell(encoder="words", kind="text"), Oracle())
    leak = evaluate_one(run, data).leakage[secret.name]
    assert "words" in leak.by_attack
    assert leak.by_attack["oracle"] == 1


def test_a_new_attack_on_words_is_scored_beside_the_built_in_ones():
    class FirstWord(Attacker):
        name, threat_model = "first-word", threat_models.KnownWords

        def attack(self, threat):
            def candidates(rows):
                return CandidateWords(np.zeros((len(rows), 1), int), np.ones((len(rows), 1)))

            _, validation, test = threat.released
            yield WordAttempt(self.name, candidates(validation), candidates(test))

    texts, vectors = texts_and_vectors(200)
    data = Dataset("texts", Table(vectors), (), (words_of("body", texts),), np.arange(200))
    leak = evaluate_one(with_attacker(cell(), FirstWord()), data).leakage["body"]
    assert list(leak.by_attack) == ["commonest", "linear", "kernel", "blend", "first-word"]
    assert leak.by_attack["first-word"] < 0.1 < leak.value
