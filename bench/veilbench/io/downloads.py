from veilbench.io.cache import Download as Download
