from veilbench.io.source import Source as Source
