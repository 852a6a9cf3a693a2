"""The examples of the page on engines, on a real PostgreSQL and Spark."""

from datetime import date

import pyarrow as pa
import pyarrow.parquet as pq

from tests.pages import run_page


def test_the_page(spark, postgres_url, tmp_path, monkeypatch):
    from adbc_driver_postgresql import dbapi

    monkeypatch.chdir(tmp_path)
    rows = pa.table(
        {
            "order_id": [1, 2, 3, 4, 5],
            "day": [date(2026, 1, 31)] * 2 + [date(2026, 2, 1)] * 2 + [date(2026, 1, 31)],
            "store": ["north", "north", "south", "north", "south"],
            "sold": [10, 20, 30, 40, None],
            "forecast": [12, 16, 31, 46, 50],
        }
    )
    predictions, orders = rows.drop_columns("sold"), rows[:4].select(["order_id", "day", "sold"])
    pq.write_to_dataset(predictions[:4], "predictions")
    pq.write_to_dataset(orders, "orders")
    with dbapi.connect(postgres_url, autocommit=True) as link, link.cursor() as cursor:
        cursor.execute("create database manual")
    url = postgres_url.removesuffix("postgres") + "manual"
    with dbapi.connect(url, autocommit=True) as link, link.cursor() as cursor:
        for name, table in {
            "sales": rows[:4],
            "predictions": predictions,
            "orders": orders,
        }.items():
            cursor.adbc_ingest(name, table)
    # Spark takes a relative path from the folder in which it was started.
    places = {f'("{name}")': f'("{tmp_path / name}")' for name in ("predictions", "orders")}
    run_page("docs/engines.md", {"postgresql://ann@warehouse/shop": url} | places)
