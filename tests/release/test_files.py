import numpy as np
import pandas as pd
import pytest
from made_tables import people

from veilbench.io.formats import Source
from veilbench.io.roles import Roles
from veilbench.release.audit import Audit
from veilbench.release.loading import apply_saved
from veilbench.release.output import Output
from veilbench.release.protect import Saving, protect_file


@pytest.mark.parametrize(("limit", "written"), [(0.75, True), (0.2, False)])
def test_the_whole_job_runs_without_the_command_line(home, limit, written):
    people(600).to_csv("rows.csv", index=False)
    audit, source = Audit(["linear"], folds=1, fail_above=limit), Source("rows.csv")
    roles, output = Roles(["gender"], ["passed"]), Output(home / "out.csv")
    done = protect_file(
        source, roles, audit.request("leace"), audit, output, Saving(home / "saved")
    )
    assert done.audits.trial.leakage["gender"].undefended.value > 0.85
    assert "limited-guarantee" in done.audits.trial.warning_kinds
    assert (output.path.exists(), not done.reasons) == (written, written)
    if written:
        again = apply_saved(source, home / "saved", Output(home / "again.npy"))
        np.testing.assert_allclose(again.released.values, pd.read_csv("out.csv"))
