"""The searches of a block of text."""

import pytest

from runscore.sources.searches import count_byte, holds_letters


@pytest.mark.parametrize("size", [0, 1, 191, 192, 193, 1000])
def test_searches_reach_the_last_byte(size):
    assert count_byte(b"\n" * size + b"a" * size, b"\n") == size
    assert holds_letters(b"s" * size + b"SuM", b"sum")
    assert not holds_letters(b"su" * size, b"sum")
