"""Audits a made-up table, protects it, and writes a report of each step."""

import numpy as np
import pandas as pd

import veilbench

rng = np.random.default_rng(0)


def made_up(people: int) -> pd.DataFrame:
    """Returns a table in which `height` gives `sex` away, and `hours` predicts `passed`."""
    sex, passed = rng.integers(2, size=(2, people))
    columns = {
        "height": rng.normal(165 + 13 * sex, 7),
        "hours": rng.normal(10 + 4 * passed, 2),
        "age": rng.normal(40, 10, people),
        "sex": np.where(sex, "male", "female"),
        "passed": passed,
    }
    return pd.DataFrame(columns).round(1)


made_up(2000).to_csv("students.csv", index=False)
# One attacker and one fold keep this quick. Leave out `attack` and `folds` for a real audit.
options = {"secret": "sex", "task": "passed", "fail_above": 0.65, "attack": "linear", "folds": 1}

# May the file be shared without its column `sex`?
result = veilbench.audit("students.csv", report="audit.html", **options)
print(result, end="\n\n")

# It may not, so protect it. The output is written only if it passes the same limit.
done = veilbench.protect(
    "students.csv",
    defense="leace",
    keep="passed",
    output="shared.csv",
    report="protect.html",
    **options,
)
print(done, end="\n\n")
if not done.passed:
    raise SystemExit("The protected rows must not be shared.")

# The fitted release can protect later rows too.
print(done.release.transform(made_up(3)))
