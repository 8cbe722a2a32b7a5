"""Coursera's clickstream exports of 2012 to 2015."""

import re
from typing import Any

from pydantic_core import from_json

from veilbench.datasets.courses.logs import values
from veilbench.datasets.courses.logs.ledger import PAUSE, PLAY, RATE, SEEK, Ledger
from veilbench.datasets.courses.logs.values import Skip

KINDS = {"play": PLAY, "pause": PAUSE, "seeked": SEEK, "ratechange": RATE}
_LECTURE = re.compile(r"lecture_id=(\d+)|/lecture/(\d+)")


def fits(line: dict[str, Any]) -> bool:
    return "key" in line and "value" in line


def read(line: dict[str, Any], ledger: Ledger) -> None:
    if line["key"] != "user.video.lecture.action":
        raise Skip("another kind of event")
    facts = from_json(line["value"]) if isinstance(line["value"], str) else line["value"]
    if (kind := KINDS.get(facts["type"])) is None:
        raise Skip("another kind of event")
    ledger.logged[facts["type"]] += 1
    lecture, paused = _LECTURE.search(line.get("page_url") or ""), facts.get("paused")
    ledger.event(
        ledger.meet(line.get("username")),
        lecture and (lecture[1] or lecture[2]),
        values.time(line.get("timestamp")),
        kind,
        values.position(facts.get("currentTime")),
        values.position_if_any(facts.get("prevTime")) if kind == SEEK else values.UNKNOWN,
        (values.rate if kind == RATE else values.rate_if_any)(facts.get("playbackRate")),
        playing=float(not paused) if isinstance(paused, bool) else values.UNKNOWN,
    )
