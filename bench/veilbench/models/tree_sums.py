from veilbench.models.boosting import TreeSum as TreeSum
