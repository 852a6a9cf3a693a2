"""All that differs between the engines' SQL. The rest is arithmetic, CASE, SUM, MIN and MAX."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto

CHANGED = "the rows changed between two queries"


class CannotLower(Exception):
    """The engine cannot compute this state. The message says why."""


class Kind(Enum):
    """What a column holds."""

    INTEGER = auto()
    FLOAT = auto()
    DECIMAL = auto()
    BOOLEAN = auto()
    TEXT = auto()
    DATE = auto()
    NAIVE = auto()  # a timestamp without a zone, which counts as UTC
    INSTANT = auto()
    FINE_NAIVE = auto()  # in nanoseconds
    FINE_INSTANT = auto()
    OTHER = auto()


@dataclass(frozen=True)
class Dialect:
    """Types and templates. No template depends on a setting of the session."""

    double: str
    string: str
    exact_text: str
    """Text that is compared by its bytes, whatever its collation."""
    days: str
    """Since 1970, like the next three."""
    naive_microseconds: str
    microseconds: str
    nanoseconds: str | None = None
    """For an engine with timestamps that are finer than microseconds."""
    decimal: str | None = None
    """A type from which decimals round correctly to doubles. By default they go through text."""
    same: str = "{} IS NOT DISTINCT FROM {}"
    """Equality by which null is null, in a form that a join can hash."""
    fence: str = ""
    """Ends a subquery whose columns would otherwise be computed anew at each use."""
    any_order: str = ""
    """The window of a ROW_NUMBER that leaves the rows in the order that they come."""
    prefers_integers: bool = False
    """Whether `IntegerSums` are worth a try."""
    fold: Callable[[str], str] = str.lower
    """What becomes of a name without quotes."""


SPARK = Dialect(
    double="DOUBLE",
    string="STRING",
    exact_text="COLLATE({}, 'UTF8_BINARY')",
    days="UNIX_DATE({})",
    naive_microseconds="CAST(CAST(CAST({} - TIMESTAMP_NTZ '1970-01-01 00:00:00' AS INTERVAL SECOND)"
    " AS DECIMAL(19, 6)) * 1000000 AS BIGINT)",
    microseconds="UNIX_MICROS({})",
)
# DATE_PART is much quicker than EXTRACT. Its double holds every microsecond of these years.
_POSTGRES_EPOCH = (
    "CASE WHEN {0} > '1850-01-01' AND {0} < '2100-01-01' "
    "THEN CAST(DATE_PART('epoch', {0}) * 1000000 AS BIGINT) "
    "WHEN ISFINITE({0}) THEN CAST(EXTRACT(EPOCH FROM {0}) * 1000000 AS BIGINT) END"
)
BY_BACKEND = {
    "postgres": Dialect(
        double="DOUBLE PRECISION",
        string="TEXT",
        exact_text='CAST({} AS TEXT) COLLATE "C"',
        days="CASE WHEN ISFINITE({0}) THEN {0} - DATE '1970-01-01' END",
        naive_microseconds=_POSTGRES_EPOCH,
        microseconds=_POSTGRES_EPOCH,
        decimal="NUMERIC",
        same="ARRAY[{}] = ARRAY[{}]",
        fence=" OFFSET 0",
        prefers_integers=True,
    ),
    "duckdb": Dialect(
        double="DOUBLE",
        string="TEXT",
        exact_text="CAST({} AS TEXT) COLLATE C",
        days="CASE WHEN ISFINITE({0}) THEN {0} - DATE '1970-01-01' END",
        naive_microseconds="EPOCH_US({})",
        microseconds="EPOCH_US({})",
        nanoseconds="EPOCH_NS({})",
        fence=" WHERE RANDOM() < 2",  # OFFSET would keep it to one core
    ),
    "clickhouse": Dialect(
        double="Nullable(Float64)",
        string="Nullable(String)",
        exact_text="toString({})",
        days="toInt64(toDate32({}))",
        naive_microseconds="toUnixTimestamp64Micro(toDateTime64({}, 6))",
        microseconds="toUnixTimestamp64Micro(toDateTime64({}, 6))",
        nanoseconds="toUnixTimestamp64Nano({})",
    ),
    "bigquery": Dialect(
        double="FLOAT64",
        string="STRING",
        exact_text="COLLATE({}, '')",
        days="UNIX_DATE({})",
        naive_microseconds="UNIX_MICROS(TIMESTAMP({}, 'UTC'))",
        microseconds="UNIX_MICROS({})",
    ),
    "snowflake": Dialect(
        double="DOUBLE",
        string="VARCHAR",
        exact_text="COLLATE({}, '')",
        days="DATEDIFF(DAY, DATE '1970-01-01', {})",
        naive_microseconds="DATE_PART(EPOCH_MICROSECOND, {})",
        microseconds="DATE_PART(EPOCH_MICROSECOND, {})",
        nanoseconds="DATE_PART(EPOCH_NANOSECOND, {})",
        any_order="ORDER BY NULL",
        fold=str.upper,
    ),
}
"""By the names of Ibis's backends."""
