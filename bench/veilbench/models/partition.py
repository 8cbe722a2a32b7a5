from veilbench.models.frozen import Axes as Axes
from veilbench.models.frozen import Partition as Partition
