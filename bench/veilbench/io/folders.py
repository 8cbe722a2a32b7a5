from veilbench.io.cache import cache_folder as cache_folder
from veilbench.io.cache import data_folder as data_folder
from veilbench.io.cache import locate as locate
from veilbench.io.cache import locate_all as locate_all
