"""`bench protect --load`. It imports nothing that trains or attacks, and so starts quickly.

A saved release for a Python caller, with the checks of `bench protect --load`.
"""

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from veilbench.core.defense import Defense
from veilbench.core.errors import Failure, InputError, attempt
from veilbench.core.inputs import Table
from veilbench.core.plugin import find
from veilbench.core.record import Exposure, Record, Verdict
from veilbench.core.versions import is_built_in
from veilbench.io.features import encode_features
from veilbench.io.formats import Source
from veilbench.io.frame import Frame
from veilbench.io.parsing import folded, number
from veilbench.release import saving
from veilbench.release.output import Output
from veilbench.release.singling_out import WrittenRows
from veilbench.release.warnings import garbled, small_groups, uncovered
from veilbench.report import gate
from veilbench.report.limits import Limits
from veilbench.report.proof import covers, file_verdict
from veilbench.runner import catalog

FOR_A_PROVED_FILE = (
    "For a file that is proved, --load it on new rows alone, with no further --keep; or fit again "
    "with --prove --unseen-only."
)


@dataclass(frozen=True)
class Applied:
    saved: saving.Saved
    released: Table
    guarantee: str
    warnings: list[str]
    # What its ceilings, if it has any, say of this file.
    proof: list[str]
    audit: Record | None = None
    exposure: Exposure | None = None
    # Unless it is absent or a pass, nothing was written.
    verdict: Verdict | None = None


def apply_saved(
    source: Source,
    folder: Path,
    output: Output,
    defense: str | type[Defense] | None = None,
    person: str | None = None,
    known: Sequence[str] = (),
    limits: Limits | None = None,
) -> Applied:
    """`defense` is needed for a plug-in's release alone."""
    output.check(*source.paths, folder)
    own = [find(defense, catalog.defenses(), Defense)] if defense else []
    saved = saving.load(folder, {**catalog.defenses(), **{each.name: each for each in own}})
    if own and own[0].name != saved.defense:
        raise InputError(f"The release in {folder} was made by {saved.defense}, not {defense}.")
    proved = stated_guarantee(saved, folder)
    read = [each.column for each in saved.features]
    named = [*output.kept, *known, *filter(None, [person])]
    if saved.text:
        frame = saved.text.added_to(source.read([saved.text.column, *read[1:], *named]))
    else:
        frame = source.read([*read, *named])
    table = encode_features(frame := _lined_up(frame, saved), saved.features)
    if output.needs_harmless_order:
        output.refuse_order(_secrets_in_order(frame, saved, person))
    released = attempt(lambda: saved.protection(table))
    if isinstance(released, Failure):
        raise InputError(f"The release in {folder} cannot be applied. {released.reason}")
    written = WrittenRows(frame, table, released, saved.protection, saved.features, output.kept)
    exposure, limits = written.exposure(person, known), Limits.of(limits)
    limits.check_names((), has_link=False, has_groups=bool(exposure))
    verdict = gate.verdict_of([*gate.on_unique(exposure, limits)]) if limits != Limits() else None
    if verdict and verdict.reasons:
        return Applied(saved, released, "", [], [], None, exposure, verdict)
    if output.is_shuffled:
        written = written.take(output.in_order(np.arange(len(frame))))
    output.write(written.frame, written.released, readable := written.readable)
    fitted_rows = saving.sha256_of(table) == saved.fitted_on_sha256
    beside = uncovered(saved.lists_categories, saved.features, output.kept, bool(proved))
    found = [each.text for each in (*frame.warnings, *beside, *garbled(output.kept_columns(frame)))]
    found += [each.text for each in small_groups(readable) if saved.proof or not fitted_rows]
    if fitted_rows and not saved.proof:
        found.append("These are the very rows that the release was fitted on.")
    if proved and output.kept:
        proved = f"None for the file, which has kept columns. For the other columns alone: {proved}"
    if not saved.proof:
        proved = proved or "None. An audit of the file measures what still leaks."
        return Applied(saved, released, proved, found, [], None, exposure, verdict)
    gaps = [*saved.proof.gaps(frame, table, [each.name for each in output.kept_columns(frame)])]
    gaps += [FOR_A_PROVED_FILE] * bool(gaps)
    audit = saved.proof.record
    said = [*file_verdict(audit, gaps), saved.proof.checks(frame)]
    of_file = {"file_is_proved": covers(audit, gaps), "exposure": exposure, "verdict": verdict}
    audit = audit.model_copy(update=of_file)
    return Applied(saved, released, proved or "", found, said, audit, exposure, verdict)


def _secrets_in_order(frame: Frame, saved: saving.Saved, person: str | None) -> list[str]:
    """Of the release's secrets that this file holds, those that its order gives away."""
    # Without a header, a number names the same column only if none was left out.
    is_whole = len(frame.columns) == saved.columns
    present = {folded(each.name) for each in frame.columns if each.named or is_whole}
    if person is None and saved.person and folded(saved.person) in present:
        person = saved.person
    found = []
    for secret in (each for each in saved.secrets if folded(each) in present):
        from veilbench.io.order import secrets_in_order
        from veilbench.io.roles import Roles, assign_roles

        roles = Roles([secret], person=person, features=[saved.features[0].column])
        # A batch may be too small to have two classes, and its order then tells nothing.
        with suppress(InputError):
            found += secrets_in_order(assign_roles(frame, roles, "release"))
    return found


def stated_guarantee(saved: saving.Saved, folder: Path) -> str | None:
    """Anyone can edit the stored sentence, so it is made anew from the noise that is added."""
    release, path = saved.protection.release, folder / saving.DESCRIPTION
    by_distance = is_built_in(type(release)) and hasattr(release, "distance_guarantee")
    symbol = "sigma" if by_distance else "ε"
    amount = getattr(release, "sigma" if by_distance else "proved_epsilon", None)
    if amount is None and not by_distance:
        built_in = is_built_in(catalog.defenses().get(saved.defense, object))
        unchecked = (
            f"The plug-in stated this when it was saved, and it is not checked: {saved.guarantee}"
        )
        return unchecked if saved.guarantee and not built_in else None
    if not isinstance(amount, int | float) or not 0 < amount < math.inf:
        raise InputError(f"{path} is damaged: {symbol} is not a positive number.")
    pattern = r"(?:ε = |\bepsilon=|\bsigma ?= ?)([-+.\de]*\d)"
    stated = re.findall(pattern, f"{saved.guarantee} {saved.settings}")
    if not all(math.isclose(number(each), amount, rel_tol=1e-5) for each in stated):
        raise InputError(
            f"{path} was edited: the {symbol} that it states is not that of its noise. Fit and "
            "save the release again."
        )
    if by_distance and hasattr(release, "distance_guarantee"):
        # An encoder before the noise could stretch any distance.
        if saved.protection.encode:
            return None
        return (
            f"{release.distance_guarantee()} rho adds up over a person's rows, and over each "
            "new release of a row."
        )
    # Nothing in the release shows where its bounds came from.
    covered = "each row that the defense was not fitted on"
    if ".json" in str(saved.settings).lower():
        covered += ", and for those too if the bounds were declared as its settings say"
    elif saved.names_privately:
        covered += ", and for those too if the bounds were estimated privately as its settings say"
    return (
        f"Local differential privacy with ε = {amount:g} for {covered}. A person with n rows "
        "spends n × ε, and each new release of a row spends it again."
    )


def _lined_up(frame: Frame, saved: saving.Saved) -> Frame:
    """Without a header, columns go by number, and leaving out the labels shifts them."""
    if any(column.named for column in frame.columns) or len(frame.columns) == saved.columns:
        return frame
    numbers = [feature.column for feature in saved.features]
    if len(frame.columns) != len(numbers) or not all(map(str.isdecimal, numbers)):
        raise InputError(
            f"{frame.title} has no header, and not the {saved.columns} columns that it was "
            "fitted on. Give it those, or a header."
        )
    pairs = zip(sorted(numbers, key=int), frame.columns, strict=True)
    return replace(frame, columns=[replace(column, name=name) for name, column in pairs])


class Loaded(NamedTuple):
    saved: saving.Saved
    # None for a plug-in that was not named, and whose release has only built-in parts.
    defense: type[Defense] | None
    guarantee: str | None
    released_columns: tuple[str, ...]


def read_release(folder: Path, defense: str | type[Defense] | None) -> Loaded:
    named = find(defense, catalog.defenses(), Defense) if defense else None
    known = catalog.defenses() | ({named.name: named} if named else {})
    try:
        saved = saving.load(folder, known)
    except InputError as error:
        raise InputError(str(error).replace("--defense MODULE:CLASS", "defense=CLASS")) from None
    if named and named.name != saved.defense:
        raise InputError(f"The release in {folder} was made by {saved.defense}, not {named.name}.")
    guarantee = stated_guarantee(saved, folder)
    # A service should fail as it starts, and not at its first request.
    if isinstance(tried := attempt(lambda: _on_made_up_rows(saved)), Failure):
        raise InputError(f"The release in {folder} cannot be applied. {tried.reason}")
    return Loaded(saved, known.get(saved.defense), guarantee, tried.columns)


def _on_made_up_rows(saved: saving.Saved) -> Table:
    names = tuple(name for feature in saved.features for name in feature.names)
    with np.errstate(all="ignore"):
        return saved.protection(Table(np.random.default_rng(0).random((2, len(names))), names))
