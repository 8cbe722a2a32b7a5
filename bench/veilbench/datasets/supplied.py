"""A dataset that another package supplies."""

from collections.abc import Mapping
from typing import Any, ClassVar

from veilbench.core.dataset import Dataset
from veilbench.datasets.loader import Loader, LoadOptions


class Data(Loader):
    """Subclasses set `name`, `origin` and `terms`, and write `rows`."""

    text: ClassVar[bool] = False

    @property
    def kind(self) -> str:
        return "text" if self.text else "table"

    @classmethod
    def state(cls) -> str:
        return f"supplied by {cls.__module__}"

    def rows(self) -> Mapping[str, Any]:
        """`data` and `secret`, and perhaps `task` and `person`, as `veilbench.audit` takes them."""
        raise NotImplementedError(f"{type(self).__name__} must define rows().")

    def build(self, options: LoadOptions) -> Dataset:
        from veilbench.io.memory import framed
        from veilbench.io.roles import assign_roles

        return assign_roles(*framed(**self.rows(), text=self.text)).dataset
