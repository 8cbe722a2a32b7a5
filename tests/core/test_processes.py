import os
import time
from contextlib import closing
from functools import partial

import pytest

from veilbench.core.parallel import Helpers


@pytest.mark.parametrize("dies", [False, True])
def test_every_piece_is_done_once_whether_a_helper_lives_or_dies(tmp_path, dies):
    mine, taken = os.getpid(), tmp_path / "taken"

    def piece(number):
        if os.getpid() != mine:
            taken.touch()
            return os._exit(1) if dies else -number
        for _ in range(2000):
            time.sleep(0 if taken.exists() else 0.05)
        return number

    with closing(Helpers(1)) as helpers:
        done = list(helpers.share([partial(piece, number) for number in range(3)]))
    assert sorted((number, abs(result)) for number, result in done) == [(0, 0), (1, 1), (2, 2)]
    assert dict(done)[2] == (2 if dies else -2)
