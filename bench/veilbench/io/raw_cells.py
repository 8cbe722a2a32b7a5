from veilbench.io.groups import exact_cells as exact_cells
