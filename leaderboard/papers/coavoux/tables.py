"""The two tables of the slides, with our rows under the published ones."""

from collections.abc import Callable, Iterator, Mapping, Sequence

from ...tables import TextTable
from ..experiments import PROTOCOLS, UNDEFENDED, Evidence, Experiment, NoEvidenceError, Results
from .measures import accuracy, all_guessed, attack_auc, guessed
from .plan import ATTACKS, DEFENSES, RESULTS, SECRETS, Pair

Cells = Callable[[Results], list[str]]


def tables(experiments: Sequence[Experiment], evidence: Evidence) -> dict[str, TextTable]:
    def rows(
        run: Sequence[Experiment], published: Mapping[str, list[str]], cells: Cells, width: int
    ) -> Iterator[list[str]]:
        for name in dict.fromkeys([*published, *(each.dataset for each in run)]):
            if name in published:
                yield [name, "Published", *published[name], *[""] * (width - len(published[name]))]
            for each, protocol in ((e, p) for e in run if e.dataset == name for p in PROTOCOLS):
                try:
                    own = cells(Results(evidence, each, protocol))
                except NoEvidenceError:
                    own = ["no result"] * width
                yield [each.title, PROTOCOLS[protocol], *own]

    attacked = [
        f"{kind}: {secret}" for kind in ("Most frequent", "Attacker", "AUC") for secret in SECRETS
    ]
    attacks = {
        name: [f"{each[0]:.1f}" for each in both] + [_gain(*each[1:]) for each in both]
        for name, both in ATTACKS.items()
    }
    by_authors = [each for each in experiments if not each.dataset.endswith("-news")]
    compared = [
        f"{name.capitalize()}: {kind}"
        for name in ("standard", *DEFENSES)
        for kind in ("accuracy", "privacy")
    ]
    compared.append("Attack AUC of the three")
    results = {
        name: [f"{each:{'' if key == 'standard' else '+'}.1f}" for key in own for each in own[key]]
        for name, own in RESULTS.items()
    }
    return {
        "table-1": TextTable(
            "Table 1. What an undefended representation reveals",
            "Accuracy in points, with the attacker's gain over the most frequent label.",
            ["Corpus", "From", *attacked],
            list(rows(by_authors, attacks, _attacked, len(attacked))),
        ),
        "table-2": TextTable(
            "Table 2. What the defenses change",
            "In points. Privacy is 100 minus the attacker's accuracy or, for entities, its F1. "
            "It can rise while the leak stays, so read the AUC too. The slides' Trustpilot rows "
            "here and in their first table disagree, and they do not say which had "
            "+demo. Ours have none. A corpus with no row of ours was not at hand.",
            ["Corpus", "From", *compared],
            list(rows(experiments, results, _compared, len(compared))),
        ),
    }


def _gain(attacker: float, gain: float) -> str:
    return f"{attacker:.1f} ({gain:+z.1f})"


def _attacked(results: Results) -> list[str]:
    leaks = [results.record(UNDEFENDED).leakage[secret] for secret in SECRETS]
    pairs = [[100 * guessed(e).value for e in (leak.baselines["chance"], leak)] for leak in leaks]
    return [
        *(f"{frequent:.1f}" for frequent, _ in pairs),
        *(_gain(attacker, attacker - frequent) for frequent, attacker in pairs),
        *(f"{leak.value:.3f}" for leak in leaks),
    ]


def _compared(results: Results) -> list[str]:
    records = [results.record(trial) for trial in (UNDEFENDED, *DEFENSES.values())]
    standard, *defended = (
        Pair(100 * accuracy(each).value, 100 * (1 - all_guessed(each).value)) for each in records
    )
    return [
        *(f"{each:.1f}" for each in standard),
        *(f"{new - old:+z.1f}" for own in defended for new, old in zip(own, standard, strict=True)),
        ", ".join(f"{attack_auc(each).value:.3f}" for each in records),
    ]
