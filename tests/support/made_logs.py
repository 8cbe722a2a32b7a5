"""One viewing history, written as each platform would log it, quirks included."""

import json
from datetime import UTC, datetime

from veilbench.datasets.courses.clicks import Click, at_end
from veilbench.datasets.courses.course import Viewing
from veilbench.datasets.courses.importing import import_logs

START = 1_600_000_000
VIDEO = "https://w3id.org/xapi/video"


def iso(seconds):
    return datetime.fromtimestamp(START + seconds, UTC).isoformat(timespec="microseconds")


def edx_line(name, time, learner="ada", **facts):
    server = name == "problem_check"
    facts = facts if server else json.dumps({"id": "1", "duration": 100, **facts})
    line = {"event_type": name, "time": iso(time), "username": learner, "event": facts}
    return line | {"event_source": "server" if server else "browser", "ip": "192.0.2.7"}


def coursera_line(kind, time, learner="ada", video=1, **facts):
    return {
        "key": "user.video.lecture.action",
        "username": learner,
        "timestamp": round(1000 * (START + time)),
        "page_url": f"https://class.example.org/nets-001/lecture/view?lecture_id={video}",
        "value": json.dumps({"type": kind, **facts}),
    }


def xapi_line(verb, seconds, learner="ada", video=1, context=None, **result):
    def extensions(facts):
        named = {f"{VIDEO}/extensions/{k.replace('_', '-')}": v for k, v in facts.items()}
        return {"extensions": named}

    return {
        "actor": {"account": {"name": learner, "homePage": "https://example.org"}},
        "verb": {"id": f"{VIDEO}/verbs/{verb}"},
        "object": {"id": str(video)},
        "timestamp": iso(seconds),
        "result": extensions(result),
        "context": extensions(context or {}),
    }


def answered_at(viewing):
    return viewing.clicks[-1].time + 5


def edx(v, who):
    rate, video = v.clicks[0].rate, {"id": f"i4x-Org-Course-video-{v.video}", "duration": v.length}
    for c in v.clicks:
        if c.action == "seek":
            jump = {"old_time": c.previous_position, "new_time": c.position}
            yield edx_line("seek_video", c.time, who, **jump, **video)
            if c.playing:
                stale = c.previous_position
                yield edx_line("play_video", c.time + 0.05, who, currentTime=stale, **video)
        elif c.action == "rate":
            speeds = {"current_time": c.position, "old_speed": str(rate), "new_speed": str(c.rate)}
            yield edx_line("speed_change_video", c.time, who, **speeds, **video)
            rate = c.rate
        else:
            yield edx_line(f"{c.action}_video", c.time, who, currentTime=c.position, **video)
            if c.action == "pause" and at_end(c.position, v.length):
                yield edx_line("stop_video", c.time + 0.01, who, currentTime=c.position, **video)
    marks = {"problem_id": f"q{v.video}", "grade": 1 + v.correct, "max_grade": 2, "attempts": 1}
    yield edx_line("problem_check", answered_at(v), who, **marks)


def coursera(v, who):
    for c in v.clicks:
        kind = {"seek": "seeked", "rate": "ratechange"}.get(c.action, c.action)
        facts = {"currentTime": c.position, "prevTime": c.previous_position}
        facts |= {"playbackRate": c.rate, "paused": not c.playing}
        yield coursera_line(kind, c.time, who, v.video, **facts)


def xapi(v, who):
    opening = {"length": v.length, "speed": f"{v.clicks[0].rate}x"}
    yield xapi_line("initialized", v.clicks[0].time - 1, who, v.video, opening)
    for c in v.clicks:
        if c.action == "seek":
            jump = {"time_from": c.previous_position, "time_to": c.position}
            yield xapi_line("seeked", c.time, who, v.video, **jump)
        else:
            verb = {"play": "played", "pause": "paused", "rate": "interacted"}[c.action]
            speed = {"speed": f"{c.rate}x"} if c.action == "rate" else {}
            yield xapi_line(verb, c.time, who, v.video, speed, time=c.position)
    answer = xapi_line("evaluated", answered_at(v), who, f"q{v.video}")
    yield answer | {"result": {"success": True, "score": {"raw": 1 + v.correct, "max": 2}}}


def events(v, who):
    for c in v.clicks:
        facts = (c.action, c.position, c.previous_position, c.rate, v.length, "")
        yield ",".join(map(str, (who, v.video, iso(c.time), *facts)))
    yield f"{who},{v.video},{iso(answered_at(v))},answer,,,,,{v.correct}"


WRITERS = {"edx": edx, "coursera": coursera, "xapi": xapi, "events": events}
HEADER = "learner,video,time,action,position,previous_position,rate,length,correct\n"


def lines_of(viewings, log_format):
    written = (line for v in viewings for line in WRITERS[log_format](v, f"learner-{v.student}"))
    return [f"{line if isinstance(line, str) else json.dumps(line)}\n" for line in written]


def extra_tables(viewings, log_format, folder):
    """Whatever the format itself does not say."""
    tables = {"problems": {"problem,video": 0} | {f"q{v.video},{v.video}": 0 for v in viewings}}
    if log_format == "coursera":
        tables["videos"] = ["video,length", *(f"{v.video},{v.length}" for v in viewings)]
        tables["answers"] = ["learner,video,time,correct"] + [
            f"learner-{v.student},{v.video},{iso(answered_at(v))},{v.correct}" for v in viewings
        ]
    for name, rows in tables.items():
        (folder / f"{name}.csv").write_text("\n".join(rows))
    return {name: folder / f"{name}.csv" for name in tables}


def imported(viewings, log_format, folder):
    log = folder / "log"
    log.write_text(HEADER * (log_format == "events") + "".join(lines_of(viewings, log_format)))
    return import_logs([log], log_format, **extra_tables(viewings, log_format, folder))


def acted(student, video, rate, steps, correct, length=300.0):
    """A viewing from steps of (seconds to wait, action, a position or a rate)."""
    now, position, playing = 5000.0 * video + 7 * student, 0.0, True
    clicks = [Click("play", 0.0, 0.0, now, True, rate)]
    for wait, action, value in [(8, "toggle", 0), *steps, (9, "end", 0)]:
        if playing and position + wait * rate >= length - 1:
            ended = now + round((length - position) / rate, 3)
            clicks.append(Click("pause", length, length, ended, False, rate))
            break
        now, previous = now + wait, position + wait * rate * playing
        position = previous
        if action == "seek" and abs(value - previous) > 3:
            position = value
        elif action == "rate" and value != rate:
            rate = value
        elif action == "toggle" or (action == "end" and playing):
            playing, action = not playing, "pause" if playing else "play"
        else:
            continue
        clicks.append(Click(action, position, previous, now, playing, rate))
    return Viewing(student, video, length, clicks, correct)
