"""Times the import of simulated Open edX logs of growing size.

Every line is a video event or an answer.
"""

import argparse
import itertools
import json
import os
import tempfile
from datetime import UTC, datetime
from pathlib import Path

from commands import measure

from veilbench.datasets.courses.simulator import simulate_course

EVENT_TYPES = {"play": "play_video", "pause": "pause_video", "seek": "seek_video"}
ENVELOPE = {
    "agent": "Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Safari/537.36",
    "ip": "192.0.2.1",
    "page": "https://example.org/courses/course-v1:Org+Course+Run/courseware/week/lecture/",
    "referer": "https://example.org/courses/course-v1:Org+Course+Run/courseware/week/lecture/",
    "context": {"course_id": "course-v1:Org+Course+Run", "org_id": "Org", "path": "/event"},
    "session": "0" * 32,
}


def log_line(student, event_type, time, payload, source="browser"):
    fields = {
        "username": f"COHORT-{student}",
        "event_type": event_type,
        "time": datetime.fromtimestamp(1.6e9 + time, UTC).isoformat(),
        "event": payload,
        "event_source": source,
    }
    return json.dumps(ENVELOPE | fields) + "\n"


def lines_of_a_cohort():
    """Yields the log of one simulated course. Replacing COHORT in it gives new learners."""
    for viewing in simulate_course():
        video = {"id": f"{viewing.video:032x}", "duration": viewing.length}
        for click in viewing.clicks:
            payload = {"currentTime": click.position}
            if click.action == "seek":
                payload = {"old_time": click.previous_position, "new_time": click.position}
            elif click.action == "rate":
                payload = {"current_time": click.position, "new_speed": str(click.rate)}
            name = EVENT_TYPES.get(click.action, "speed_change_video")
            yield log_line(viewing.student, name, click.time, json.dumps(video | payload))
        grade = {"problem_id": video["id"], "grade": viewing.correct, "max_grade": 1}
        yield log_line(
            viewing.student, "problem_check", viewing.clicks[-1].time + 5, grade, "server"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", nargs="*", type=int, default=[500_000, 5_000_000])
    cohort = list(lines_of_a_cohort())
    for size in parser.parse_args().sizes:
        with tempfile.TemporaryDirectory() as folder:
            lines = (each.replace("COHORT", str(n)) for n in itertools.count() for each in cohort)
            with (Path(folder) / "tracking.log").open("w") as file:
                file.writelines(itertools.islice(lines, size))
            os.environ.update(VEILBENCH_CACHE=folder, OMP_NUM_THREADS="1")
            command = ["data", "import", "tracking.log", "--format", "edx", "--name", "course"]
            seconds, gb = measure(command, folder)
        print(f"{size:,} lines: {seconds:.1f} s, {size / seconds:,.0f} a second, {gb:.2f} GB")


if __name__ == "__main__":
    main()
