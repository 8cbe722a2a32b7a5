import os
import time
from functools import partial

import pytest

from veilbench.core.parallel import ProcessPool, share_work


@pytest.mark.slow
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

    with ProcessPool(1, 1) as pool:
        done = list(share_work([partial(piece, number) for number in range(3)], pool))
    assert sorted((number, abs(result)) for number, result in done) == [(0, 0), (1, 1), (2, 2)]
    assert dict(done)[2] == (2 if dies else -2)
