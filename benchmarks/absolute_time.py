"""What the date alone says about who a learner is: each row's first timestamp, and its video."""

import numpy as np

import veilbench
from veilbench.runner import catalog


def main() -> None:
    data = catalog.datasets()["clicks-sim"]().load()
    steps = data.inputs.steps
    rows = np.column_stack([steps.values[steps.starts, 0], data.inputs.item])
    record = veilbench.audit(rows, data.person, person=data.person, attack="knn,trees", folds=1)
    leak = record["leakage"]["secret"]
    print(f"MAP@5 {leak['value']:.3f}, chance {leak['chance']:.3f}")


if __name__ == "__main__":
    main()
