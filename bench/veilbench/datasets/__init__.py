"""The datasets that can be asked for by name.

The catalog finds every `Loader` with a `name` in the files directly under this folder, and every
table that is described in descriptions/.
"""
