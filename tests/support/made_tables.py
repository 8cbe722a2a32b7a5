"""Builds small tables for tests, and saves them in every supported format."""

import json

import numpy as np
import pandas as pd


def people(rows=300, leak=2.0, seed=0):
    """Returns a table of four features, in which `a` reveals `gender` and `b` reveals `passed`."""
    rng = np.random.default_rng(seed)
    gender, passed = rng.integers(2, size=(2, rows))
    values = rng.normal(size=(rows, 4)) + np.c_[leak * gender, 2 * passed, np.zeros((rows, 2))]
    frame = pd.DataFrame(values.round(5), columns=["a", "b", "c", "d"])
    return frame.assign(gender=np.array(["Männlich", "Weiblich"])[gender], passed=passed)


def as_lists(frame):
    """Replaces the four features by one column of lists."""
    return frame[["gender", "passed"]].assign(vector=frame[list("abcd")].to_numpy().tolist())


def messy_csv(frame, path):
    """Saves a European export with a title, blank rows, and labels in mixed case and spacing."""
    labels = frame.gender.tolist()
    for row, label in enumerate(labels):
        if row % 3:
            labels[row] = f"{label.upper()} " if row % 2 else label.upper()
    frame = frame.assign(gender=labels).rename(columns={"gender": " Gender "})
    header, *lines = frame.to_csv(sep=";", decimal=",", lineterminator="\n").splitlines()
    title = ["Export of 3 May;;;;;;", ";;;;;;", ""]
    path.write_text("\r\n".join([*title, header, *lines[:9], ";;;;;;", *lines[9:]]), "cp1252")


def workbook(frame, path):
    with path.open("wb") as file, pd.ExcelWriter(file, engine="openpyxl") as book:
        pd.DataFrame([["About this file"]]).to_excel(book, sheet_name="Cover", index=False)
        frame.to_excel(book, sheet_name="Rows", startrow=2, index=False)


def printed_arrays(frame, path):
    lists = as_lists(frame)
    lists.assign(vector=[str(np.array(each)) for each in lists.vector]).to_csv(path, index=False)


def npz(frame, path):
    with path.open("wb") as file:
        labels = {"gender": frame.gender.to_numpy(str), "passed": frame.passed.to_numpy()}
        np.savez(file, vectors=frame[list("abcd")].to_numpy(), **labels)


def nested_json(frame, path):
    rows = as_lists(frame).to_dict("records")
    path.write_text(json.dumps([{"x": {"v": row.pop("vector")}, **row} for row in rows], indent=1))


def hub_folder(frame, path):
    import datasets

    parts = {"train": as_lists(frame)[:200], "test": as_lists(frame)[200:]}
    made = {name: datasets.Dataset.from_dict(part.to_dict("list")) for name, part in parts.items()}
    datasets.DatasetDict(made).save_to_disk(str(path))


def folder_of_files(frame, path):
    path.mkdir()
    frame.to_parquet(path / "train.parquet")


SAVERS = {
    "messy": messy_csv,
    "tabs, UTF-16": lambda f, path: f.to_csv(path, sep="\t", index=False, encoding="utf-16"),
    "bars, with a mark": lambda f, path: f.to_csv(path, sep="|", encoding="utf-8-sig"),
    "R": lambda f, path: f.to_csv(path, index_label=False),
    "gzip": lambda f, path: f.to_csv(path, index=False, compression="gzip"),
    "parquet": lambda f, path: f.to_parquet(path),
    "parquet of lists": lambda f, path: as_lists(f).to_parquet(path),
    "lists as text": lambda f, path: as_lists(f).to_csv(path, index=False),
    "printed arrays": printed_arrays,
    "JSON Lines": lambda f, path: as_lists(f).to_json(path, orient="records", lines=True),
    "JSON": nested_json,
    "JSON of columns": lambda f, path: f.to_json(path),
    "JSON, split": lambda f, path: f.to_json(path, orient="split"),
    "xlsx": workbook,
    "npz": npz,
    "saved dataset": hub_folder,
    "folder of files": folder_of_files,
}


def students(rows=400, seed=0):
    """Returns a table in which `region` reveals `gender`, and `score` reveals `passed`."""
    rng = np.random.default_rng(seed)
    gender, passed = rng.integers(2, size=(2, rows))
    region = np.where(rng.random(rows) < 0.7, 2 * gender + rng.integers(2, size=rows), 4)
    return pd.DataFrame(
        {
            "id": [f"s{n}" for n in range(rows)],
            "region": np.array(["North", "South", "East", "West", "Isles"])[region],
            "age": rng.integers(18, 70, size=rows),
            "score": (50 + 20 * passed + 8 * rng.normal(size=rows)).round(1),
            "gender": np.array(["F", "M"])[gender],
            "passed": passed,
        }
    )
