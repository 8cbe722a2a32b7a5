"""Protects all the rows of each person in a made-up table, for tasks that nobody has named."""

import numpy as np
import pandas as pd

import veilbench

LEARNERS, VIDEOS = 100, 20
rng = np.random.default_rng(0)

# Each learner has habits, which show in all of their rows and so identify them.
learner = np.repeat(np.arange(LEARNERS), VIDEOS)
habits = rng.normal(size=(LEARNERS, 3))[learner]
on_the_day = rng.normal(size=(len(learner), 3))
table = pd.DataFrame(habits + on_the_day, columns=["watched", "paused", "rewound"]).round(2)
table["learner"] = learner
table["passed"] = (on_the_day[:, 0] + rng.normal(0, 0.5, len(table)) > 0).astype(int)
table.sample(frac=1, random_state=0).to_csv("learners.csv", index=False)

done = veilbench.protect(
    "learners.csv",
    person="learner",
    secret="learner",  # Nobody may be identified.
    unseen_task="passed",  # It is scored, and the defense never sees it.
    keep="passed",
    defense="transport",
    fail_above=0.2,
    output="shared.csv",
    # One attacker and one fold keep this quick. Leave both out for a real release.
    attack="linear",
    folds=1,
)
print(done)
if not done.passed:
    raise SystemExit("The rows must not be shared.")
print(done.data.head(3))
