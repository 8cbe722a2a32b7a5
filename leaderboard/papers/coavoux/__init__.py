"""Coavoux, Narayan and Cohen 2018: Privacy-preserving Neural Representations of Text."""
