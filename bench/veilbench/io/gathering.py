from veilbench.io.described_files import frames_at_paths as frames_at_paths
from veilbench.io.described_files import frames_in_source as frames_in_source
