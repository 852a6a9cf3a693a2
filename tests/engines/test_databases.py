"""`runscore score URL`, and the databases that no test can start."""

import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta

import numpy as np
import pyarrow as pa
import pytest
from click.testing import CliRunner

import runscore as rs
from runscore.cli.main import main
from runscore.engines.databases import Database
from runscore.engines.dialects import BY_BACKEND
from runscore.sources.urls import table_named, table_of_query
from tests.engines.servers import PASSWORD
from tests.engines.test_statistics import Cauchy

ROWS = (
    "(values (1, 'a', 10, 12.5), (2, 'b', 20, 16), (3, 'a', 40, 46)) as v (id, k, y_true, y_pred)"
)


def run(*arguments):
    return CliRunner().invoke(main, ["score", *map(str, arguments), "--metrics", "mae"])


def mae_of(*arguments, tmp_path):
    done = run(*arguments, "--save", tmp_path / "state.json")
    assert done.exit_code == 0, done.output
    assert PASSWORD not in done.output + (tmp_path / "state.json").read_text()
    return rs.load(tmp_path / "state.json").to_columns()["mae"].round(9).tolist()


@pytest.fixture(scope="module")
def shop(postgres, postgres_url):
    postgres.raw_sql(f"""
        create schema shop; create type shop.size as enum ('S', 'L');
        create table shop."Sales; --" as
        select *, 'S'::shop.size as size, md5(k)::uuid as who, 1 / 3.0 as third,
        text '2026-01-31' as written from {ROWS};
        create table truth as select id, y_pred + 1 as y_true from {ROWS};
        create sequence tickets""")
    return postgres_url


def test_a_table_or_a_query_of_postgresql(shop, tmp_path):
    table = shop, "--table", "shop.Sales; --"
    query = shop, "--query", """select * from shop."Sales; --" where k like 'a%' -- only;"""
    assert mae_of(*table, "--by", "k", tmp_path=tmp_path) == [4.25, 4]
    assert mae_of(*table, "--labels", "truth", "--on", "id", tmp_path=tmp_path) == [1]
    for source in table, query:
        for streamed in (), ("--time", "written", "--every", "year"):
            odd = "--by", "size", "--by", "who", "--weight", "third"
            assert 4.25 in mae_of(*source, *odd, *streamed, tmp_path=tmp_path)


def test_a_query_may_end_in_a_comment_or_stand_for_the_labels(shop, tmp_path):
    query = shop, "--query", f"select *, ';' as mark from {ROWS}; -- all; of them\n"
    labels = "--labels", "(select * from truth where id < 3)", "--on", "id", "--skip-invalid"
    assert mae_of(*query, *labels, tmp_path=tmp_path) == [1]
    assert rs.load(tmp_path / "state.json").skipped == 1
    assert "several statements" in run(shop, "--query", "select 1; select 2").output


@pytest.mark.parametrize("kind", ["date", "timestamp", "timestamptz"])
def test_money_addresses_and_infinite_times(postgres, kind):
    query = f"""select 1234.5::money as y_true, 0 as y_pred, '10.0.0.1'::inet as k, t::{kind}
        from (values ('2026-01-31'), ('infinity'), ('-infinity')) as v (t)"""
    table, mae = table_of_query(postgres, query), rs.MAE(on_invalid="skip")
    for metric in mae, Cauchy(on_invalid="skip"):  # in the engine, and fetched
        days = rs.score(table, rs.GroupBy(rs.Timeline(metric, "day")), key="k", t="t")
        assert (list(days), days.count, days.skipped) == (["10.0.0.1"], 1, 2)
        assert days.total().total().result() == pytest.approx(metric(1234.5, 0))
    assert len(rs.score(table, key="t")) == 3
    with pytest.raises(ValueError, match=r"column 't' is 9999-12-31.*--skip-invalid"):
        rs.score(table, rs.Timeline(rs.MAE(), "day"), t="t")


def test_groups_come_in_the_order_of_their_keys(database):
    keys = [f"store {number * 7 % 50:02}" for number in range(50)]
    table = database.load({"y_true": [1] * 50, "y_pred": [2] * 50, "k": keys})
    assert list(rs.score(table, key="k").to_columns()["k"]) == sorted(keys)


def test_postgresql_gives_every_microsecond(postgres):
    moments = np.random.default_rng(0).integers(-9 * 10**15, 9 * 10**15, 2000)
    rows = ", ".join(f"(timestamp '{moment}')" for moment in moments.view("M8[us]"))
    sql = BY_BACKEND["postgres"].naive_microseconds.format("t")
    found = postgres.raw_sql(f"select {sql} from (values {rows}) as v (t)").fetchall()
    assert [row[0] for row in found] == moments.tolist()


def test_a_table_may_use_rows_that_ibis_holds_in_memory(ibis, database):
    table = database.load({"id": [1, 2], "y_true": [3, 5]})
    for metric in rs.MAE(), rs.Rolling(rs.MAE(), 9):  # in the engine, and fetched
        joined = table.join(ibis.memtable({"id": [1, 2], "y_pred": [2, 8]}), "id")
        assert rs.score(joined, metric).result() == 2


def test_a_report_names_the_table_and_not_the_url(shop, tmp_path):
    assert not run(
        shop, "--query", f"select * from {ROWS}", "--report", tmp_path / "r.html"
    ).exit_code
    page = (tmp_path / "r.html").read_text("utf-8")
    assert "in a query" in page
    assert PASSWORD not in page


def test_nothing_is_written_to_the_database(shop, postgres, tmp_path):
    for query in (
        "select nextval('tickets') as y_true, 0 as y_pred",
        "delete from truth returning *",
    ):
        assert run(shop, "--query", query).exit_code == 1
    assert postgres.raw_sql("select nextval('tickets'), count(*) from truth").fetchall() == [(1, 3)]
    for scheme in "duckdb", "sqlite":
        assert run(f"{scheme}://{tmp_path}/absent.db", "--table", "t").exit_code == 1
    assert not list(tmp_path.iterdir())


def test_no_message_shows_a_password(shop):
    wrong, by_option = shop.replace(PASSWORD, "hunter2"), shop.replace(f":{PASSWORD}", "")
    for *arguments, said in [
        (shop, "needs --table or --query"),
        (f"{by_option}?password={PASSWORD}", "needs --table or --query"),
        (shop, "--table", "absent", "has no table 'absent'"),
        (shop, "--query", f"select '{PASSWORD}'::int", "invalid input syntax"),
        (shop, "--query", "select 1 as id, 2 as id", "2 columns named 'id'"),
        (shop, "--table", "truth", "--labels", shop, "each name one table"),
        (shop, "--table", "truth", "--query", "select 1", "either --table or --query"),
        (wrong, "--table", "truth", "authentication failed"),
        (wrong.replace("hunter2", "hunter2/x"), "--table", "truth", "cannot be read|Port"),
        (shop.replace("postgresql", "nosuch"), "--table", "truth", "know how to connect"),
    ]:
        done = run(*arguments)
        assert done.exit_code in (1, 2)
        assert any(words in done.output for words in said.split("|")), done.output
        assert PASSWORD not in done.output
        assert "hunter2" not in done.output


def test_files_of_duckdb_and_sqlite(ibis, tmp_path):
    import duckdb

    with duckdb.connect(tmp_path / "a.db") as database:
        database.sql(f"create table sales as from {ROWS}")
    with closing(sqlite3.connect(tmp_path / "b.db", isolation_level=None)) as database:
        database.execute("create table sales (y_true real, y_pred real)")
        database.execute("insert into sales values (1, 5)")
    url = f"duckdb://{tmp_path}/a.db"
    assert mae_of(url, "--table", "sales", "--by", "k", tmp_path=tmp_path) == [4.25, 4]
    assert mae_of(url, "--query", "from sales where id = 2", tmp_path=tmp_path) == [4]
    assert mae_of(f"sqlite://{tmp_path}/b.db", "--table", "sales", tmp_path=tmp_path) == [4]
    assert "overwritten" in run(url, "--table", "sales", "--save", tmp_path / "a.db").output


def test_a_failure_leaves_the_users_transaction_open(postgres):
    table = table_of_query(postgres, "select 1e200::float8 as y_true, 0 as y_pred")
    with postgres.con.transaction():
        assert rs.score(table, rs.MSE()).result() == float("inf")
        assert postgres.con.execute("show extra_float_digits").fetchall() == [("0",)]


@pytest.mark.parametrize("role", ["source", "history", "labels", "predictions"])
def test_an_error_in_fetched_rows_leaves_no_transaction_open(postgres, role):
    """One that stayed open would roll back whatever the user wrote next."""
    table = table_of_query(postgres, "select 1 as id, 'x' as y_true, 'x' as y_pred, array[1] as a")
    rows = pa.table({"id": [1], "a": [1], "y_true": [1], "y_pred": [1]})
    source, template, others = {
        "source": (table, rs.MAE(), {}),
        "history": (rows, rs.MASE(), {"history": table}),
        "labels": (rows, rs.MAE(), {"labels": table, "on": "id"}),
        "predictions": (table, rs.MAE(), {"labels": rows, "on": "a"}),
    }[role]
    with pytest.raises((TypeError, ValueError)) as caught:
        rs.score(source, template, **others)
    assert postgres.con.info.transaction_status.name == "IDLE", caught.value


@pytest.mark.parametrize(
    "number", ["(n / 3.0)::real", "n + 1e-90", "case when n > 1 then n else 'inf'::numeric end"]
)
def test_fetched_rows_have_the_values_that_postgresql_sums(postgres, number):
    query = (
        f"select {number} as y_true, 0 as y_pred, 'a'::char(3) as k from generate_series(1, 2) n"
    )
    table, mae = table_of_query(postgres, query), rs.MAE(on_invalid="skip")
    for template in mae, rs.Rolling(mae, 9):
        found = rs.score(table, rs.GroupBy(template), key="k").result()
        assert found == {"a": pytest.approx(rs.score(table, mae).result(), rel=1e-14)}


def test_a_table_is_found_on_the_search_path_or_by_quoted_names(shop, postgres):
    with postgres.con.transaction(force_rollback=True):
        postgres.con.execute("""
            create table shop."v1.2" as select 1 as one; set local search_path = shop, public""")
        assert table_named(postgres, "truth").columns == ("id", "y_true")
        for name in '"v1.2"', 'shop."v1.2"', '"shop"."v1.2"':
            assert table_named(postgres, name).columns == ("one",)


def test_a_date_meets_its_text_in_any_date_style(postgres):
    rows = table_of_query(postgres, "select date '2026-01-31' as id, 1 as y_pred")
    labels = table_of_query(postgres, "select '2026-01-31' as id, 3 as y_true")
    with postgres.con.transaction():
        postgres.con.execute("set local DateStyle = German")
        assert rs.score(rows, rs.MAE(), labels=labels, on="id").result() == 2


def test_a_timeout_is_no_reason_to_fetch_the_rows(postgres, caplog):
    table = table_of_query(postgres, "select 1 as y_true, 0 as y_pred from pg_sleep(5)")
    with postgres.con.transaction():
        postgres.con.execute("set local statement_timeout = 50")
        with pytest.raises(ValueError, match=r"cannot be read: .*timeout"):
            rs.score(table)
    assert not caplog.records


def test_rows_that_change_between_queries_are_fetched_once(postgres, caplog):
    postgres.raw_sql("create sequence growth")
    query = "select n as y_true, 0 as y_pred from generate_series(1, nextval('growth')) as n"
    found = rs.score(table_of_query(postgres, query), rs.Suite(rs.MAE(), rs.MedianAE()))
    assert set(found.result().values()) == {(found.count + 1) / 2}
    assert "the rows changed" in caplog.text


@pytest.mark.parametrize("dialect", ["bigquery", "snowflake", "clickhouse"])
@pytest.mark.parametrize("t", ["naive", "instant", "day", "seconds"])
def test_the_sql_of_other_warehouses_compiles(ibis, duckdb, dialect, t, monkeypatch):
    """Their queries get DuckDB's answers, once sqlglot has parsed them and found their columns."""
    import sqlglot
    from sqlglot.optimizer.qualify import qualify

    moment, answers, fetch = datetime(2026, 1, 1, 1), [], Database.fetch
    rows = {"y_true": [1.0, 1e15], "y_pred": [2, 3], "k": ["a", "b"], "seconds": [1.7e9, 1.8e9]}
    rows |= {"naive": [moment] * 2, "instant": [moment.replace(tzinfo=UTC)] * 2}
    duckdb.con.from_arrow(pa.table(rows | {"day": [moment.date()] * 2})).create_view("sales")
    table = duckdb.table("sales")
    suite = rs.Suite(rs.R2(), rs.MedianAE(), *[rs.TweedieDeviance(1.3)] * (t == "day"))
    window = rs.Decayed(suite, timedelta(1)) if t == "naive" else rs.Timeline(suite, "month")
    columns = {"key": "k", "t": t, "labels": table, "on": "k"}

    def record(self, sql, asked):
        answers.append(fetch(self, sql, asked))
        return answers[-1]

    def replay(self, sql, asked):
        schema = {'"sales"' if dialect != "bigquery" else "sales": types}
        query = qualify(sqlglot.parse_one(sql, dialect), dialect=dialect, schema=schema)
        assert len(query.selects) == len(asked)
        query.sql(dialect, unsupported_level=sqlglot.ErrorLevel.RAISE)
        return answers.pop(0)

    types = {f'"{name}"' if dialect != "bigquery" else name: "int" for name in table.columns}
    monkeypatch.setattr(Database, "fetch", record)
    expected = rs.dumps(rs.score(table, rs.GroupBy(window), **columns))
    assert len(answers) >= 7  # with the join, the times, a survey and a sketch
    monkeypatch.setattr(Database, "fetch", replay)
    monkeypatch.setitem(BY_BACKEND, "duckdb", BY_BACKEND[dialect])
    unqualified = ibis.table(table.schema(), "sales").op()
    monkeypatch.setattr(
        duckdb,
        "compile",
        lambda rows: str(
            ibis.to_sql(rows.op().replace({table.op(): unqualified}).to_expr(), dialect=dialect)
        ),
    )
    assert rs.dumps(rs.score(table, rs.GroupBy(window), **columns)) == expected
    assert not answers
