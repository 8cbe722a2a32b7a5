from veilbench.io.readers.vectors import vectors as vectors
