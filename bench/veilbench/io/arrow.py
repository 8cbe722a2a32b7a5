from veilbench.io.readers.typed_formats import quiet_datasets as quiet_datasets
