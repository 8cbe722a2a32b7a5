from collections.abc import Mapping
from typing import Any, ClassVar

from veilbench.core.dataset import Dataset
from veilbench.datasets.loader import Loader, LoadOptions


class Data(Loader):
    """The public base class for a dataset that a user or another package supplies.

    A subclass sets `name`, `origin` and `terms`, and defines `rows`.
    """

    # Whether `data` holds texts instead of a table.
    text: ClassVar[bool] = False

    @property
    def kind(self) -> str:
        return "text" if self.text else "table"

    @classmethod
    def state(cls) -> str:
        return f"supplied by {cls.__module__}"

    def rows(self) -> Mapping[str, Any]:
        """Returns arguments of `veilbench.audit`: `data`, `secret`, and any `task` or `person`."""
        raise NotImplementedError(f"{type(self).__name__} must define rows().")

    def build(self, options: LoadOptions) -> Dataset:
        from veilbench.io.memory import framed
        from veilbench.io.roles import assign_roles

        return assign_roles(*framed(**self.rows(), text=self.text)).dataset
