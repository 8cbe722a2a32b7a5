from veilbench.models.cross_fitting import utility_kept as utility_kept
