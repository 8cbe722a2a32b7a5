"""Bytes on disk, as people save them."""
