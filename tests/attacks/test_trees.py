import numpy as np
from builders import lesson

from veilbench.attacks.trees import _fit_boosting


def test_columns_of_categories_do_not_coarsen_a_tables_numbers():
    """The secret depends on the exact amount in a mostly zero column, as with capital gains."""
    rng = np.random.default_rng(0)
    amounts = rng.integers(1, 80, size=4000) * (rng.random(4000) < 0.3)
    values = np.column_stack([amounts, np.eye(70)[rng.integers(70, size=4000)]])
    answers = (amounts // 4 % 2).astype(np.int64)
    given = lesson(values, answers, 2)
    guesses = _fit_boosting(given)(given.validation).argmax(axis=1)
    assert np.mean(guesses == answers[3000:]) > 0.99
