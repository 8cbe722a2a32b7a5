"""Tables whose secret is `sex`, and short ways to audit and protect them."""

import json

import numpy as np
import pandas as pd

QUICK = "--secret sex --attack linear --folds 1"
GATED = f"{QUICK} --fail-above 0.7"


def harmless(people=1000, rows=1, seed=0):
    """Returns a table in which no column, id or position says anything of `sex`.

    `rows` is the number of rows of each person, as one number or as one for each.
    """
    rng = np.random.default_rng(seed)
    person = rng.permutation(np.repeat(np.arange(people), rows))
    table = pd.DataFrame(rng.normal(size=(len(person), 3)).round(4), columns=["a", "b", "c"])
    table["sex"] = rng.choice(["f", "m"], people)[person]
    return table.assign(id=person) if len(person) > people else table


def with_leak(table, size=2.0):
    """Shifts column `a` by this many standard deviations for one class."""
    return table.assign(a=(table.a + size * (table.sex == "f")).round(4))


def with_task(table):
    """Adds the task `passed`, which column `b` decides."""
    return table.assign(passed=np.where(table.b > 0, "yes", "no"))


def run_on(bench, command, table, flags):
    """Saves the table as rows.csv. The result has the command's `record`, if it printed one."""
    table.to_csv("rows.csv", index=False)
    person = "--person id" if "id" in table else ""
    done = bench(f"{command} rows.csv {person} {flags} --json")
    done.record = json.loads(done.out) if done.out else None
    return done


def audited(bench, table, flags=GATED):
    return run_on(bench, "audit", table, flags)


def protected(bench, table, flags):
    return run_on(bench, "protect", table, f"--output out.csv {flags}")


def reasons(done):
    """Returns the result of each kind of finding that kept the file from passing."""
    findings = done.record["verdict"]["findings"]
    return {each["kind"]: each["result"] for each in findings if each["result"] != "pass"}
