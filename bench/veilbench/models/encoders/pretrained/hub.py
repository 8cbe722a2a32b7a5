from veilbench.models.hub import Model as Model
from veilbench.models.hub import find_model as find_model
