import pytest

import runscore as rs
from runscore.sources import blocks


@pytest.fixture
def score(tmp_path):
    """Scores a file with the given content."""

    def score(content, metric=None, **options):
        path = tmp_path / "rows.txt"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        mae = rs.GroupBy(rs.MAE()) if "key" in options else rs.MAE()
        return rs.score(path, metric or mae, **options)

    return score


@pytest.fixture(params=[64, blocks.BLOCK_BYTES], ids=["small blocks", "one block"])
def _block_sizes(request, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", request.param)
