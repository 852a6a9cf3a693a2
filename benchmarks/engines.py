"""Spark in local mode and PostgreSQL, each against the query that an expert would write in it."""

import shutil
import socket
import tempfile
import threading
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import urlsplit

import pyarrow.parquet

import runscore as rs
from benchmarks.files import SQL_FIVE, SQL_TEN, TEN, is_wanted, make_table
from benchmarks.harness import note, race
from tests.engines.servers import postgres_programs, running_postgres, spark_builder

SPARK = "Spark, 30M rows of Parquet, "
POSTGRES = "PostgreSQL, 10M rows, default suite"
SPARK_WORK = {
    "default suite": (rs.Suite(), SQL_FIVE, 0.8),
    "ten metrics and a median": (
        rs.Suite(TEN, rs.MedianAE()),
        f"{SQL_TEN}, percentile_approx(abs(e), 0.5)",
        1,
    ),
}


def query(aggregates, source, key=None):
    rows = f"(select *, y_true - y_pred as e from {source}) as rows"
    if key:
        return f"select {key}, {aggregates} from {rows} group by {key}"
    return f"select {aggregates} from {rows}"


def on_spark(folder):
    work = {
        f"{SPARK}{name}, {'1,000 keys' if key else 'no keys'}": (*each, key)
        for name, each in SPARK_WORK.items()
        for key in (None, "store")
    }
    if not is_wanted(*work):
        return
    pyarrow.parquet.write_table(make_table(30_000_000), path := Path(folder, "rows.parquet"))
    with spark_builder().master("local[*]").getOrCreate() as spark:
        frame = spark.read.parquet(str(path))
        frame.createOrReplaceTempView("sales")
        for label, (suite, aggregates, target, key) in work.items():
            template, own = rs.GroupBy(suite) if key else suite, query(aggregates, "sales", key)
            race(
                label,
                lambda template=template, key=key: rs.score(frame, template, key=key).to_columns(),
                {"Spark SQL": lambda own=own: spark.sql(own).collect()},
                target,
                seconds=20,
            )


def on_postgres(url):
    import ibis
    from adbc_driver_postgresql import dbapi

    with dbapi.connect(url, autocommit=True) as link, link.cursor() as cursor:
        cursor.adbc_ingest("sales", make_table())
        cursor.execute("vacuum analyze sales")
        database = ibis.connect(url)
        table = database.table("sales")

        def fetch():
            cursor.execute("select y_true, y_pred from sales")
            return rs.score(cursor.fetch_record_batch()).result()

        def own():
            return database.con.execute(query(SQL_FIVE, "sales")).fetchall()

        for label, peers, target in [
            (f"{POSTGRES}, against its SQL", {"its own query": own}, 0.6),
            (f"{POSTGRES}, against fetching", {"fetching through ADBC": fetch}, 2),
        ]:
            race(label, lambda: rs.score(table).result(), peers, target, seconds=6)
    note(f"{POSTGRES}, bytes moved both ways", f"{bytes_moved(url):,}", "10,000")


def bytes_moved(url):
    """For one call, through a relay on loopback that counts them."""
    import ibis

    port, sizes = urlsplit(url).port, []

    def relay(source, target):
        with suppress(OSError):
            while data := source.recv(1 << 16):
                sizes.append(len(data))
                target.sendall(data)

    def serve(listener):
        client, server = listener.accept()[0], socket.create_connection(("127.0.0.1", port))
        threading.Thread(target=relay, args=(client, server), daemon=True).start()
        relay(server, client)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, args=(listener,), daemon=True).start()
        table = ibis.connect(url.replace(f":{port}/", f":{listener.getsockname()[1]}/")).table(
            "sales"
        )
        sizes.clear()
        rs.score(table)
        return sum(sizes)


def run():
    if shutil.which("java"):
        with tempfile.TemporaryDirectory() as folder:
            on_spark(folder)
    else:
        note("Spark", "not run: there is no Java")
    if not (postgres_programs() and find_spec("ibis")):
        note(POSTGRES, "not run: it needs PostgreSQL, and the dependency group 'engines'")
    elif is_wanted(f"{POSTGRES}, against its SQL", f"{POSTGRES}, against fetching"):
        with running_postgres() as url:
            on_postgres(url)
