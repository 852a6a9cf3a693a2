import pytest

import runscore as rs


@pytest.fixture
def page(tmp_path):
    def page(accumulator, **options):
        rs.report(accumulator, tmp_path / "report.html", **options)
        return (tmp_path / "report.html").read_text("utf-8")

    return page
