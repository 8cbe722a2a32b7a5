"""What a release is for."""

from veilbench.goals.goal import Goal


class Task(Goal):
    """It has no split rule: it is scored on the secrets' split."""

    title = "task"

    @property
    def metric(self) -> str:
        return "auc" if self.classes == 2 else "accuracy"
