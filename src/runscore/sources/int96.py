"""Parquet's INT96 times, which Spark and Hive write, and which Arrow reads in nanoseconds.

A date such as 9999-12-31 does not fit those, and would wrap round to 1816.
"""

from collections.abc import Collection
from typing import Any

import pyarrow as pa
import pyarrow.dataset as ds


def in_microseconds(dataset: Any, names: Collection[str]) -> Any:
    """The dataset, opened anew if one of these columns is INT96."""
    suspects = [name for name in names if dataset.schema.field(name).type == pa.timestamp("ns")]
    if not suspects:
        return dataset
    # Arrow has no public way to take a filtered dataset apart.
    condition = dataset._scan_options.get("filter")  # noqa: SLF001
    if isinstance(dataset, ds.UnionDataset):
        reopened = _union(dataset, suspects)
    elif isinstance(getattr(dataset, "format", None), ds.ParquetFileFormat):
        reopened = _files(dataset, suspects)
    else:
        return dataset
    if reopened is None:
        return dataset
    return reopened if condition is None else reopened.filter(condition)


def _union(dataset: Any, suspects: list[str]) -> Any:
    children = [in_microseconds(child, suspects) for child in dataset.children]
    schema = _coarser(dataset.schema, suspects, [child.schema for child in children])
    return schema and ds.dataset(children, schema)


def _files(dataset: Any, suspects: list[str]) -> Any:
    options = dataset.format.read_options
    options.coerce_int96_timestamp_unit = "us"
    parquet = ds.ParquetFileFormat(options, dataset.format.default_fragment_scan_options)

    def reopen(old: Any) -> Any:
        groups = [group.id for group in old.row_groups]
        source = old.path if old.buffer is None else old.buffer
        return parquet.make_fragment(source, old.filesystem, old.partition_expression, groups)

    fragments = list(dataset._get_fragments(None))  # noqa: SLF001
    first = [reopen(fragment).physical_schema for fragment in fragments[:1]]
    schema = _coarser(dataset.schema, suspects, first)
    return schema and ds.FileSystemDataset(
        list(map(reopen, fragments)), schema, parquet, dataset.filesystem
    )


def _coarser(schema: Any, suspects: list[str], reread: list[Any]) -> Any:
    """The schema with microseconds where the parts now have them; None if they have none."""
    changed = {
        field.name: field
        for part in reread
        for field in part
        if field.name in suspects and field.type == pa.timestamp("us")
    }
    return pa.schema(changed.get(field.name, field) for field in schema) if changed else None
