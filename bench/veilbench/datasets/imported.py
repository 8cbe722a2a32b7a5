"""Courses that `bench data import` saved: one safetensors file each."""

import json
import re
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from veilbench.core.dataset import Dataset
from veilbench.core.errors import InputError
from veilbench.core.inputs import Steps
from veilbench.datasets.courses.clicks import ACTIONS, Features
from veilbench.datasets.courses.course import CLICK_COLUMNS, UNANSWERED, Course
from veilbench.datasets.courses.logs.importing import ImportedLogs
from veilbench.datasets.loader import LoadOptions
from veilbench.datasets.viewings import EventsOrFeatures, LeastVideos, ViewingsWithClicks
from veilbench.io.folders import cache_folder
from veilbench.io.writing import replacing, write_file, writing

FORMAT = 1
NO_ANSWERS = "There are no answers to learn, so this serves for re-identification alone."


def path_of(name: str) -> Path:
    if not re.fullmatch(r"[a-z0-9][a-z0-9_-]{0,63}", name):
        raise InputError(
            f"{name!r} cannot name a dataset. Use up to 64 small letters, digits, - and _."
        )
    return cache_folder() / "imported" / f"{name}.safetensors"


def save(name: str, found: ImportedLogs, features: Path | None = None) -> None:
    """With `features`, also that table: both files or neither."""
    from safetensors.numpy import save as serialised

    course = found.course
    clicks = course.clicks or Steps.of_tokens([[]])
    arrays = {key: getattr(course, key) for key in ("student", "video", "correct", "features")}
    arrays |= {f"clicks.{key}": value for key, value in vars(clicks).items()}
    about = {
        "format": FORMAT,
        "features": Features._fields,
        "actions": ACTIONS,
        "click_columns": CLICK_COLUMNS,
        "videos": found.videos,
    }
    with ExitStack() as finishing:
        if features:
            finishing.enter_context(writing(features))
            found.write_features(finishing.enter_context(replacing(features)))
        write_file(path_of(name), serialised(arrays, {"veilbench": json.dumps(about)}))


def load(path: Path) -> Course:
    from safetensors import SafetensorError, safe_open

    try:
        with safe_open(path, "numpy") as file:
            version = json.loads(file.metadata()["veilbench"])["format"]
            if version > FORMAT:
                raise InputError(f"{path} has format {version}; upgrade Veilbench to read it.")
            rows = (file.get_tensor(key) for key in ("student", "video", "correct", "features"))
            steps = (file.get_tensor(f"clicks.{key}") for key in ("tokens", "values", "lengths"))
            return Course(*rows, clicks=Steps(*steps))  # type: ignore[misc]
    except (SafetensorError, OSError, KeyError, TypeError, json.JSONDecodeError) as error:
        raise InputError(f"{path} is damaged ({error}). Import the logs again.") from None


class Imported(ViewingsWithClicks):
    origin = "Your own logs, by `bench data import`."
    terms = (
        "Yours. Learners' ids are replaced by codes, but their behaviour can still give them away."
    )

    least_videos: LeastVideos = 2
    inputs: EventsOrFeatures = "features"

    @classmethod
    def state(cls) -> str:
        return f"imported, at {path_of(cls.name)}"

    def build(self, options: LoadOptions) -> Dataset:
        course = load(path_of(self.name))
        unanswered = bool(np.all(course.correct == UNANSWERED))
        return replace(self.chosen(course), notes=(NO_ANSWERS,) * unanswered)


def imported_datasets() -> dict[str, type[Imported]]:
    def loader(name: str) -> type[Imported]:
        body: dict[str, Any] = {"name": name, "__doc__": "Viewings.", "__module__": __name__}
        return type("Imported", (Imported,), body)

    found = sorted((cache_folder() / "imported").glob("*.safetensors"))
    return {
        path.stem: loader(path.stem) for path in found if re.fullmatch(r"[a-z0-9_-]+", path.stem)
    }
