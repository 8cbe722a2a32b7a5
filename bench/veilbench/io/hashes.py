from veilbench.io.cache import content_sha256 as content_sha256
from veilbench.io.cache import files_sha256 as files_sha256
