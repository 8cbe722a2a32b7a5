"""Tables whose secret is `sex`, and short ways to audit and protect them."""

import json

import numpy as np
import pandas as pd

QUICK = "--secret sex --attack linear --folds 1"
GATED = f"{QUICK} --fail-above 0.7"


def harmless(people=1000, rows=1, seed=0):
    """No column, id or position says anything of `sex`. `rows` may differ from person to person."""
    rng = np.random.default_rng(seed)
    person = rng.permutation(np.repeat(np.arange(people), rows))
    table = pd.DataFrame(rng.normal(size=(len(person), 3)).round(4), columns=["a", "b", "c"])
    table["sex"] = rng.choice(["f", "m"], people)[person]
    return table.assign(id=person) if len(person) > people else table


def with_leak(table, size=2.0):
    return table.assign(a=(table.a + size * (table.sex == "f")).round(4))


def with_task(table):
    return table.assign(passed=np.where(table.b > 0, "yes", "no"))


def run_on(bench, command, table, flags):
    """Saves the table as rows.csv. The result has the command's `record`, if it printed one."""
    table.to_csv("rows.csv", index=False)
    person = "--person id" * ("id" in table)
    done = bench(f"{command} rows.csv {person} {flags} --json")
    done.record = json.loads(done.out) if done.out else None
    return done


def audited(bench, table, flags=GATED):
    return run_on(bench, "audit", table, flags)


def protected(bench, table, flags):
    return run_on(bench, "protect", table, f"--output out.csv {flags}")


def reasons(done):
    """The result of each kind of finding that kept the file from passing."""
    findings = done.record["verdict"]["findings"]
    return {each["kind"]: each["result"] for each in findings if each["result"] != "pass"}
