"""xAPI statements of the video profile, and graded answers beside them."""

import hashlib
import re
from typing import Any

from veilbench.datasets.courses.ids import plain_id
from veilbench.datasets.courses.logs import values
from veilbench.datasets.courses.logs.ledger import NOTE, PAUSE, PLAY, RATE, SEEK, STOP, Ledger
from veilbench.datasets.courses.logs.values import UNKNOWN, Skip

KINDS = {
    "played": PLAY,
    "paused": PAUSE,
    "seeked": SEEK,
    "interacted": RATE,
    "terminated": STOP,
    "initialized": NOTE,
    # Sent when enough was watched, while the video plays on. Open edX gives the length as its time.
    "completed": NOTE,
}
ANSWERS = ("evaluated", "answered")
_PLAIN_VERB = re.compile(r"[a-z-]{1,30}")


def fits(line: dict[str, Any]) -> bool:
    return "verb" in line and "actor" in line


def read(line: dict[str, Any], ledger: Ledger) -> None:
    verb = line["verb"]["id"].rstrip("/").rpartition("/")[2]
    ledger.logged[verb if _PLAIN_VERB.fullmatch(verb) else "other"] += 1
    learner = _learner(line["actor"], ledger)
    if (kind := KINDS.get(verb)) is None and verb not in ANSWERS:
        raise Skip("another kind of event")
    time, about = values.time(line.get("timestamp") or line.get("stored")), line["object"]
    # Platforms disagree on where an extension goes, and on how its key begins.
    facts = {
        key.rpartition("/")[2]: value
        for part in (about.get("definition"), line.get("context"), line.get("result"))
        for key, value in ((part or {}).get("extensions") or {}).items()
    }
    if kind is None:
        attempt = values.attempt(facts.get("attempt-id", facts.get("attempt")))
        ledger.answer(learner, about["id"], time, attempt, _correct(line.get("result") or {}))
        return
    previous, rate = UNKNOWN, values.rate_if_any(facts.get("speed-to", facts.get("speed")))
    position = values.position_if_any(facts.get("time"))
    length = values.length_if_any(facts.get("length"))
    if kind == SEEK:
        position = values.position(facts.get("time-to"))
        previous = values.position_if_any(facts.get("time-from"))
    elif kind == RATE:
        previous = values.rate_if_any(facts.get("speed-from"))
    # Courses and quizzes are initialized, completed and terminated too.
    if kind != PLAY and kind != PAUSE and position == rate == length == UNKNOWN:
        raise Skip("another kind of event")
    kind = NOTE if kind == RATE and rate == UNKNOWN else kind
    ledger.event(learner, about["id"], time, kind, position, previous, rate, length)


def _learner(actor: dict[str, Any], ledger: Ledger) -> str:
    if account := actor.get("account"):
        name = account.get("name")
        return ledger.meet(name and f"{plain_id(str(name))}@{account.get('homePage')}", name)
    if address := actor.get("mbox"):
        # The standard's own hash, so that an address and its hash are one learner.
        digest = hashlib.sha1(address.encode(errors="replace"), usedforsecurity=False)
        return ledger.meet(digest.hexdigest(), address.removeprefix("mailto:"))
    return ledger.meet(actor.get("mbox_sha1sum", "").lower() or actor.get("openid"))


def _correct(result: dict[str, Any]) -> bool:
    """The score goes first: `success` can mean a pass on less than full marks."""
    score = result.get("score") or {}
    if score.get("raw") is not None and score.get("max") is not None:
        return values.full_marks(score["raw"], score["max"])
    if score.get("scaled") is not None:
        return values.full_marks(score["scaled"], 1)
    if not isinstance(success := result.get("success"), bool):
        raise Skip("an answer without a grade")
    return success
