"""Writes made-up viewings as each platform would log them, including its quirks."""

import json
from datetime import UTC, datetime

from veilbench.datasets.courses.course import Click, Viewing, at_end
from veilbench.datasets.courses.importing import import_logs

START = 1_600_000_000
VIDEO = "https://w3id.org/xapi/video"


def iso(seconds):
    return datetime.fromtimestamp(START + seconds, UTC).isoformat(timespec="microseconds")


def edx_line(name, time, learner="ada", **facts):
    from_server = name == "problem_check"
    return {
        "event_type": name,
        "time": iso(time),
        "username": learner,
        "event": facts if from_server else json.dumps({"id": "1", "duration": 100, **facts}),
        "event_source": "server" if from_server else "browser",
        "ip": "192.0.2.7",
    }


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


def _write_edx(viewing, learner):
    rate, video = (
        viewing.clicks[0].rate,
        {"id": f"i4x-Org-Course-video-{viewing.video}", "duration": viewing.length},
    )
    for click in viewing.clicks:
        if click.action == "seek":
            jump = {"old_time": click.previous_position, "new_time": click.position}
            yield edx_line("seek_video", click.time, learner, **jump, **video)
            if click.playing:
                stale = click.previous_position
                yield edx_line("play_video", click.time + 0.05, learner, currentTime=stale, **video)
        elif click.action == "rate":
            speeds = {
                "current_time": click.position,
                "old_speed": str(rate),
                "new_speed": str(click.rate),
            }
            yield edx_line("speed_change_video", click.time, learner, **speeds, **video)
            rate = click.rate
        else:
            yield edx_line(
                f"{click.action}_video", click.time, learner, currentTime=click.position, **video
            )
            if click.action == "pause" and at_end(click.position, viewing.length):
                yield edx_line(
                    "stop_video", click.time + 0.01, learner, currentTime=click.position, **video
                )
    marks = {
        "problem_id": f"q{viewing.video}",
        "grade": 1 + viewing.correct,
        "max_grade": 2,
        "attempts": 1,
    }
    yield edx_line("problem_check", answered_at(viewing), learner, **marks)


def _write_coursera(viewing, learner):
    for click in viewing.clicks:
        kind = {"seek": "seeked", "rate": "ratechange"}.get(click.action, click.action)
        facts = {"currentTime": click.position, "prevTime": click.previous_position}
        facts |= {"playbackRate": click.rate, "paused": not click.playing}
        yield coursera_line(kind, click.time, learner, viewing.video, **facts)


def _write_xapi(viewing, learner):
    opening = {"length": viewing.length, "speed": f"{viewing.clicks[0].rate}x"}
    yield xapi_line("initialized", viewing.clicks[0].time - 1, learner, viewing.video, opening)
    for click in viewing.clicks:
        if click.action == "seek":
            jump = {"time_from": click.previous_position, "time_to": click.position}
            yield xapi_line("seeked", click.time, learner, viewing.video, **jump)
        else:
            verb = {"play": "played", "pause": "paused", "rate": "interacted"}[click.action]
            speed = {"speed": f"{click.rate}x"} if click.action == "rate" else {}
            yield xapi_line(verb, click.time, learner, viewing.video, speed, time=click.position)
    answer = xapi_line("evaluated", answered_at(viewing), learner, f"q{viewing.video}")
    yield answer | {"result": {"success": True, "score": {"raw": 1 + viewing.correct, "max": 2}}}


def _write_events(viewing, learner):
    for click in viewing.clicks:
        facts = (
            click.action,
            click.position,
            click.previous_position,
            click.rate,
            viewing.length,
            "",
        )
        yield ",".join(map(str, (learner, viewing.video, iso(click.time), *facts)))
    yield f"{learner},{viewing.video},{iso(answered_at(viewing))},answer,,,,,{viewing.correct}"


WRITERS = {
    "edx": _write_edx,
    "coursera": _write_coursera,
    "xapi": _write_xapi,
    "events": _write_events,
}
HEADER = "learner,video,time,action,position,previous_position,rate,length,correct\n"


def header_of(log_format):
    return HEADER if log_format == "events" else ""


def lines_of(viewings, log_format):
    """Returns the lines of a log of these viewings, without a header."""
    lines = []
    for viewing in viewings:
        for line in WRITERS[log_format](viewing, f"learner-{viewing.student}"):
            lines.append(f"{line if isinstance(line, str) else json.dumps(line)}\n")
    return lines


def extra_tables(viewings, log_format, folder):
    """Writes the tables that supply what the format lacks, and returns their paths by name."""
    videos = sorted({viewing.video for viewing in viewings})
    tables = {"problems": ["problem,video", *(f"q{video},{video}" for video in videos)]}
    if log_format == "coursera":
        tables["videos"] = ["video,length", *(f"{v.video},{v.length}" for v in viewings)]
        tables["answers"] = ["learner,video,time,correct"] + [
            f"learner-{v.student},{v.video},{iso(answered_at(v))},{v.correct}" for v in viewings
        ]
    for name, rows in tables.items():
        (folder / f"{name}.csv").write_text("\n".join(rows))
    return {name: folder / f"{name}.csv" for name in tables}


def write_and_import(viewings, log_format, folder):
    log = folder / "log"
    log.write_text(header_of(log_format) + "".join(lines_of(viewings, log_format)))
    return import_logs([log], log_format, **extra_tables(viewings, log_format, folder))


def make_viewing(student, video, rate, steps, correct, length=300.0):
    """Builds a viewing from steps of (seconds to wait, action, new position or rate).

    The actions are "toggle", which pauses or plays, "seek" and "rate". A step that would change
    nothing is left out.
    """
    now = 5000.0 * video + 7 * student
    position = 0.0
    playing = True
    clicks = [Click("play", 0.0, 0.0, now, True, rate)]
    for wait, action, value in [(8, "toggle", 0), *steps, (9, "end", 0)]:
        if playing and position + wait * rate >= length - 1:
            ended = now + round((length - position) / rate, 3)
            clicks.append(Click("pause", length, length, ended, False, rate))
            break
        now += wait
        if playing:
            position += wait * rate
        previous = position
        if action == "seek" and abs(value - previous) > 3:
            position = value
        elif action == "rate" and value != rate:
            rate = value
        elif action == "toggle" or (action == "end" and playing):
            action = "pause" if playing else "play"
            playing = not playing
        else:
            continue
        clicks.append(Click(action, position, previous, now, playing, rate))
    return Viewing(student, video, length, clicks, correct)
