"""A real PostgreSQL on loopback, and Spark in local mode."""

import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

from tests.monitoring.broker import free_port

PASSWORD = "open-sesame"


def postgres_programs():
    """Debian keeps them off the path."""
    found = [*Path("/usr/lib/postgresql").glob("*/bin/initdb"), shutil.which("initdb")]
    return found[0] and Path(found[0]).resolve().parent


@contextmanager
def running_postgres():
    """Gives the server's URL."""
    programs, port = postgres_programs(), free_port()
    user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
    with tempfile.TemporaryDirectory() as folder:

        def run(program, *arguments):
            command = [programs / program, "-D", "data", *arguments]
            subprocess.run(command, cwd=folder, user=user, check=True, stdout=subprocess.DEVNULL)

        Path(folder, "password").write_text(PASSWORD)
        if user:
            shutil.chown(folder, user)
        run(
            "initdb", "-N", "-U", "scorer", "-A", "scram-sha-256", "--pwfile=password", "-E", "UTF8"
        )
        options = f"-p {port} -h 127.0.0.1 -k '' -F"
        run("pg_ctl", "-o", options, "-l", "log", "-w", "start")
        try:
            yield f"postgresql://scorer:{PASSWORD}@127.0.0.1:{port}/postgres"
        finally:
            run("pg_ctl", "-m", "immediate", "stop")


def spark_builder(**settings):
    from pyspark.sql import SparkSession

    os.environ["PYSPARK_PYTHON"] = sys.executable
    settings |= {"spark.ui.enabled": "false", "spark.ui.showConsoleProgress": "false"}
    settings |= {"spark.driver.host": "127.0.0.1", "spark.driver.bindAddress": "127.0.0.1"}
    return SparkSession.builder.config(map=settings)


def small_spark_builder(**settings):
    """For a few rows, in a zone whose clock changes."""
    settings |= {"spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"}
    settings |= {"spark.sql.session.timeZone": "America/New_York"}
    return spark_builder(**{"spark.sql.shuffle.partitions": "2"} | settings)
