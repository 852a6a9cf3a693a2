"""Goes on from a state file, which another choice of options may have made."""

from __future__ import annotations

import gc
import shutil
import time
from pathlib import Path
from typing import Any

from runscore.core import json_text
from runscore.monitoring import stored
from runscore.monitoring.held import Held, Views
from runscore.monitoring.joining.form import Form
from runscore.monitoring.monitor import Monitor
from runscore.monitoring.service.inbox import Inbox
from runscore.stores.fields import Fields, StateError, require


def resume(inbox: Inbox, path: Path) -> tuple[str | None, int]:
    """Fill the inbox and its monitor. Returns the state's journal, and how far it had got."""
    monitor = inbox.monitor
    gc.disable()  # it would walk the millions of rows again and again
    try:
        held, progress = _read(path)
        _require_same_rows(monitor, held)
        views = _carried_over(monitor, held)
        if len(views) < len(held.views):
            backup = shutil.copy(path, f"{path}.{time.strftime('%Y%m%dT%H%M%S')}.old")
            inbox.complain(
                f"{path} has results of other metrics or windows. Its pending rows go on, "
                f"but those results are left in {backup}"
            )
        monitor.absorb(held._replace(views=views))
    except StateError as error:
        raise StateError(f"{path}: {error}") from None
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"cannot resume from {path}: {error}. Give the options that made it, or another file"
        ) from None
    finally:
        gc.enable()
    for alert in monitor.alerts:
        alert.take_over(held.alerts)
    inbox.senders, inbox.topics = progress["senders"], progress["topics"]
    name, number = progress["journal"] or (None, 0)
    return name, number


def _read(path: Path) -> tuple[Held, Fields]:
    document = json_text.read(path.read_bytes())
    if isinstance(document, dict) and "accumulator" in document:
        raise ValueError("it holds an accumulator, and not a monitor")
    held = stored.read(document)
    empty: dict[str, Any] = {"journal": None, "senders": {}, "topics": {}}
    progress = Fields(document.get("progress", empty), *empty)
    match progress["journal"]:
        case [str(), number]:
            _require_counts("journal", {"journal": number})
        case other:
            require(other is None, "'journal' must be a name and a number")
    _require_counts("senders", progress["senders"])
    require(isinstance(progress["topics"], dict), "'topics' must be an object")
    for topic in progress["topics"].values():
        _require_counts("offsets", isinstance(topic, dict) and topic.get("offsets"))
    return held, progress


def _require_counts(name: str, counts: Any) -> None:
    is_sound = isinstance(counts, dict) and all(
        type(count) is int and 0 <= count < 2**62 for count in counts.values()
    )
    require(is_sound, f"{name!r} must hold whole numbers, none of them negative")


def _require_same_rows(monitor: Monitor, held: Held) -> None:
    if monitor.settings.clock != held.settings.clock:
        raise ValueError(f"it has the {held.settings.clock} clock")
    form = Form(view.blueprint.schema for view in held.views.values())
    if monitor.form.per_output != form.per_output:
        raise ValueError("its rows have another number of outputs")
    if monitor.form.grouped and (True, monitor.form.key_names) != (form.grouped, form.key_names):
        raise ValueError(f"its rows are grouped by {', '.join(form.key_names or ['nothing'])}")
    guesses = [guess for each in held.rows["predictions"].details or () for guess in each or ()]
    if guesses and monitor.form.levels and form.levels not in ((), monitor.form.levels):
        raise ValueError(f"its pending quantiles have the levels {form.levels!r:.200}")
    models = monitor.form.models_by_argument()
    for name, model in form.models_by_argument().items():
        if models.get(name, model) != model and any(guess.model is None for guess in guesses):
            raise ValueError(f"its pending predictions have {model!r} in place of {models[name]!r}")


def _carried_over(monitor: Monitor, held: Held) -> Views:
    """Each earlier view that one of the monitor's can take, under the name of that one."""
    templates = monitor.metric if monitor.views else {None: monitor.metric}
    views: Views = {}
    for earlier in held.views.values():
        for name, template in templates.items():
            if name not in views and not template.blueprint.spec.difference(earlier.blueprint.spec):
                views[name] = earlier
                break
    return views
