"""Rewrites a monitor's document of format 1 in today's format."""

from typing import Any

from runscore.monitoring.held import Pace


def upgrade(document: dict[str, Any]) -> dict[str, Any]:
    if document["version"] > 1:
        return document
    matched = document["matched"]
    return document | {
        "monitor": document["monitor"] | {"retention": None},
        "stats": document["stats"] | {"further": 0, "limited": 0},
        "matched": matched | {"y_true": ["nan"] * len(matched["id"]), "details": None},
        "predictions": _predictions(dict(document["predictions"])),
        "labels": _labels(document["labels"]),
        "ahead": [],
        "pace": Pace()._asdict(),
        "alerts": [],
    }


def _labels(rows: dict[str, Any]) -> dict[str, Any]:
    if not _has_outputs(values := rows["y_true"]):
        return rows | {"details": None}
    return rows | {"y_true": [0.0] * len(values), "details": list(map(list, values))}


def _predictions(rows: dict[str, Any]) -> dict[str, Any]:
    columns = {name: rows.pop(name) for name in ("y_pred", "y_pred_b") if name in rows}
    if len(columns) == 1 and not _has_outputs(columns["y_pred"]):
        return rows | columns | {"details": None}
    n = len(rows["id"])
    each = zip(rows["t"], rows["w"], rows["key"] or [None] * n, *columns.values(), strict=True)
    details = [
        [[None, False, _plain(t), w, key, _named(columns, values)]] for t, w, key, *values in each
    ]
    return rows | {"y_pred": [0.0] * n, "key": None, "details": details}


def _named(names: Any, values: list[Any]) -> dict[str, Any]:
    return dict(zip(names, map(_plain, values), strict=True))


def _plain(value: Any) -> Any:
    """A pickle has NumPy's types where JSON has Python's."""
    return value.tolist() if hasattr(value, "tolist") else value


def _has_outputs(values: Any) -> bool:
    return len(values) > 0 and isinstance(_plain(values[0]), list)
