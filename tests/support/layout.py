"""The limits on what a command prints. Call `bench(line, wrap=True)` to get text for them."""

from rich.cells import cell_len


def assert_fits(text, lines=None):
    assert max(map(cell_len, text.splitlines())) <= 80, text
    assert lines is None or len(text.splitlines()) <= lines, text
