"""Compares word recovery on ag-words with a ridge regression on the same rows, and times it."""

import tempfile
from dataclasses import replace

import numpy as np
import pandas as pd
from commands import measure
from scipy.stats import ortho_group
from sklearn.linear_model import Ridge

from veilbench.core.inputs import Table
from veilbench.core.spec import RunSpec
from veilbench.evaluation.cross_validation import CrossValidation
from veilbench.runner.resolve import loader_of, resolve

NAMED_WORDS, AUDITED_ROWS = 14, 10_000


def main() -> None:
    spec = RunSpec("none", dataset="ag-words", folds=1)
    data = loader_of(spec).load()
    cv = CrossValidation(data, resolve(spec))
    vectors, (split,), (words,) = cv.encoded(0), cv.splits, data.secrets
    known, test = (words.bags[rows].toarray() for rows in (split.known, split.test))
    scores = Ridge().fit(vectors[split.known], known).predict(vectors[split.test])
    named = np.argpartition(-scores, NAMED_WORDS, axis=1)[:, :NAMED_WORDS]
    ridge = 2 * np.take_along_axis(test, named, axis=1).sum() / (named.size + test.sum())
    print(f"Ridge regression, naming {NAMED_WORDS} words: {ridge:.3f}")

    rng = np.random.default_rng(0)
    releases = {
        "as they are": vectors,
        "rotated": vectors @ ortho_group.rvs(vectors.shape[1], random_state=0),
        "given to other texts": rng.permutation(vectors),
    }
    for title, values in releases.items():
        shown = replace(data, inputs=Table(values), tasks=())
        run = resolve(RunSpec("none", folds=1))
        found = CrossValidation(shown, run).undefended.leakage["words"]
        each = ", ".join(f"{name} {value:.3f}" for name, value in found.by_model.items())
        print(f"Vectors {title}: {found.value:.3f} ({each})", flush=True)

    with tempfile.TemporaryDirectory() as folder:
        rows = pd.DataFrame({"body": words.texts, "vector": list(vectors)})[:AUDITED_ROWS]
        rows.to_parquet(f"{folder}/rows.parquet")
        seconds, gb = measure(["audit", "rows.parquet", "--recover", "body"], folder)
    print(f"An audit of {len(rows):,} rows: {seconds:.1f} s, {gb:.2f} GB")


if __name__ == "__main__":
    main()
