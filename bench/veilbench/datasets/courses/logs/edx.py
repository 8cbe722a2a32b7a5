"""Open edX tracking logs."""

from typing import Any

from pydantic_core import from_json

from veilbench.datasets.courses.logs import values
from veilbench.datasets.courses.logs.ledger import PAUSE, PLAY, RATE, SEEK, STOP, Ledger
from veilbench.datasets.courses.logs.values import Skip

KINDS = {
    "play_video": PLAY,
    "edx.video.played": PLAY,
    "pause_video": PAUSE,
    "edx.video.paused": PAUSE,
    "stop_video": STOP,
    "edx.video.stopped": STOP,
    "seek_video": SEEK,
    "edx.video.position.changed": SEEK,
    "speed_change_video": RATE,
}
ANSWER = "problem_check"


def fits(line: dict[str, Any]) -> bool:
    return "event_type" in line or ("name" in line and ("data" in line or "event" in line))


def read(line: dict[str, Any], ledger: Ledger) -> None:
    name = line.get("name") or line["event_type"]
    if (kind := KINDS.get(name)) is None and name != ANSWER:
        # Not by its name, which is often an address.
        raise Skip("another kind of event")
    ledger.logged[name] += 1
    context = line.get("context") or {}
    ledger.courses.add(context.get("course_id"))
    if kind is None and (line.get("event_source") or context.get("event_source")) == "browser":
        raise Skip("an answer without a grade")
    learner = ledger.meet(line.get("username") or context.get("username"), context.get("user_id"))
    time = values.time(line.get("time") or line.get("timestamp"))
    facts = line.get("event") or line["data"]
    if isinstance(facts, str):
        facts = from_json(facts, cache_strings="keys")
    if kind is None:
        correct = values.full_marks(facts.get("grade"), facts.get("max_grade"))
        attempt = values.attempt(facts.get("attempts"))
        ledger.answer(learner, facts["problem_id"], time, attempt, correct)
        return
    previous = rate = values.UNKNOWN
    length = values.length_if_any(facts.get("duration"))
    if kind == SEEK:
        position = values.position(facts.get("new_time"))
        previous = values.position_if_any(facts.get("old_time"))
    elif kind == RATE:
        position = values.position_if_any(facts.get("current_time", facts.get("currentTime")))
        rate = values.rate(facts.get("new_speed"))
        previous = values.rate_if_any(facts.get("old_speed"))
    else:
        # The player leaves out a position of 0.
        position = values.position(facts.get("currentTime", facts.get("current_time", 0.0)))
    video = facts.get("id") or facts.get("module_id")
    ledger.event(learner, video, time, kind, position, previous, rate, length)
