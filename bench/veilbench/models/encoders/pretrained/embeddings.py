from veilbench.models.pretrained import Embed as Embed
from veilbench.models.pretrained import loaded as loaded
