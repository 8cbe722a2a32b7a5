"""The types that every other folder uses: datasets, targets, plug-ins, releases and records."""
