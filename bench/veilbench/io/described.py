from veilbench.io.described_table import assign_described as assign_described
