from veilbench.io.described_files import stacked as stacked
