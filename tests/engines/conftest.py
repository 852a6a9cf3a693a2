import shutil
from itertools import count

import pandas as pd
import pyarrow as pa
import pytest
from pyspark.sql.pandas.types import from_arrow_schema

import runscore as rs
from runscore.sources.urls import table_of_query
from tests.engines.servers import postgres_programs, running_postgres, small_spark_builder

NAMES = (f"rows_{number}" for number in count())


@pytest.fixture(scope="session")
def ibis():
    return pytest.importorskip("ibis", reason="needs the dependency group 'engines'")


@pytest.fixture(scope="session")
def duckdb(ibis):
    backend = ibis.duckdb.connect()
    backend.raw_sql("SET TimeZone = 'America/New_York'")
    return backend


@pytest.fixture(scope="session")
def postgres_url(ibis):
    if not postgres_programs():
        pytest.skip("PostgreSQL is not installed")
    with running_postgres() as url:
        yield url


@pytest.fixture(scope="session")
def postgres(ibis, postgres_url):
    backend = ibis.connect(postgres_url)
    backend.raw_sql("SET TimeZone = 'America/New_York'; SET extra_float_digits = 0; SET jit = off")
    return backend


@pytest.fixture(scope="module")  # other tests need a Spark with other settings
def spark(ibis):
    if not shutil.which("java"):
        pytest.skip("Spark needs Java, and there is none")
    with small_spark_builder().master("local[2]").getOrCreate() as session:
        yield session


class Engine:
    def __init__(self, name, request):
        self.name, self._request = name, request
        self.session = request.getfixturevalue(name)
        self._log = request.getfixturevalue("caplog")

    def load(self, columns):
        """The engine's own table of these columns."""
        rows, name = pa.table(columns), next(NAMES)
        if self.name == "spark":
            schema = from_arrow_schema(rows.schema, prefer_timestamp_ntz=True)
            return self.session.createDataFrame(rows, schema).coalesce(2)
        if self.name == "duckdb":
            self.session.con.from_arrow(rows).create(name)
        else:
            from adbc_driver_postgresql import dbapi

            url = self._request.getfixturevalue("postgres_url")
            with dbapi.connect(url, autocommit=True) as link, link.cursor() as cursor:
                cursor.adbc_ingest(name, rows)
        return self.session.table(name)

    def query(self, sql):
        return self.session.sql(sql) if self.name == "spark" else table_of_query(self.session, sql)

    def score(self, table, *template, streams="", **columns):
        """Fails unless the engine does the work, or else the log gives this reason why not."""
        self._log.clear()
        scored = rs.score(table, *template, **columns)
        said = [each.getMessage() for each in self._log.records if each.name == "runscore"]
        assert [streams in message for message in said] == [True] * bool(streams), said
        return scored

    def check(self, rows, template, rtol=1e-12, streams="", **columns):
        """The engine must give the state that the same rows give here."""
        found = self.score(self.load(rows), template, streams=streams, **columns)
        assert_same(found, rs.score(pa.table(rows), template, **columns), rtol)
        return found


def assert_same(found, expected, rtol=1e-12, counts=True):
    if counts:
        assert (found.skipped, found.unpredicted) == (expected.skipped, expected.unpredicted)
    found = rs.loads(rs.dumps(found))
    found, expected = (each.to_frame() for each in (found, expected))
    order = list(found.columns[: list(found.columns).index("count") + 1])
    found, expected = (
        frame.sort_values(order, key=lambda column: column.map(str), ignore_index=True)
        for frame in (found, expected)
    )
    pd.testing.assert_frame_equal(found, expected, rtol=rtol, atol=1e-14)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Under --dist loadgroup, one worker starts Spark."""
    for item in items:
        uses = [
            *item.fixturenames,
            *getattr(getattr(item, "callspec", None), "params", {}).values(),
        ]
        if item.path.parent.name == "engines" and "spark" in map(str, uses):
            item.add_marker(pytest.mark.xdist_group("spark"))


@pytest.fixture(params=["duckdb", "postgres", "spark"])
def engine(request):
    return Engine(request.param, request)


@pytest.fixture(params=["duckdb", "postgres"])
def database(request):
    return Engine(request.param, request)
