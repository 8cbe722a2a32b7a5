"""Made-up texts, and vectors that are the sum of their words'."""

import numpy as np
import pandas as pd

VOCABULARY = [f"word{n}" for n in range(150)] + [f"Name{n}" for n in range(30)]


def texts_and_vectors(rows=600, width=48, seed=0):
    rng, chances = np.random.default_rng(seed), 1 / (np.arange(len(VOCABULARY)) + 8)
    meanings = np.random.default_rng(99).normal(size=(len(VOCABULARY), width))
    picks = [rng.choice(len(VOCABULARY), 6, False, chances / chances.sum()) for _ in range(rows)]
    vectors = np.array([meanings[each].sum(axis=0) for each in picks])
    texts = [f"The {' and '.join(VOCABULARY[at] for at in each)}." for each in picks]
    return texts, vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def embedded_table(rows=600, **more):
    texts, vectors = texts_and_vectors(rows, **more)
    return pd.DataFrame({"body": texts, "vector": vectors.tolist()})


def write_cranfield(folder, documents=120, queries=20):
    """Writes a small collection in Cranfield's format.

    Query n is document 3n without its last word. As in the real files, a query's own number is not
    its position, one document is empty, and one repeats a field.
    """
    texts, _ = texts_and_vectors(documents)
    entries = [f".I {n}\n.T\nA title\n.A\nx,y.\n.B\nz.\n.W\n{t}\n" for n, t in enumerate(texts, 1)]
    entries[1], entries[3] = ".I 2\n.T\n.A\n.B\n.W\n", entries[3] + ".A\nmore words\n"
    asked = [
        f".I {2 * n:03}\n.W\n{texts[3 * n - 1].rpartition(' and ')[0]}\n"
        for n in range(1, queries + 1)
    ]
    judged = [f"{n} {3 * n} 2 \n{n} 1 -1 \n{n} 2 4 \n" for n in range(1, queries + 1)]
    folder.mkdir(parents=True, exist_ok=True)
    for name, lines in (("cran.all.1400", entries), ("cran.qry", asked), ("cranqrel", judged)):
        (folder / name).write_text("".join(lines))
    return folder
