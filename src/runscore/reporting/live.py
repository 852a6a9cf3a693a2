"""The page that a watcher serves: the report, with a script that keeps it current."""

from __future__ import annotations

import base64
import hashlib
from collections.abc import Sequence

from runscore.monitoring.monitor import Monitor
from runscore.reporting.contents import contents
from runscore.reporting.page import environment, render

POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; form-action 'none'"


class LivePage:
    """`about` is a paragraph for under the title."""

    def __init__(self, title: str | None, min_count: int | None = None, about: str = "") -> None:
        self._title, self._min_count, self._about = title, min_count, about
        for name in environment().list_templates():  # once, and not in each process that draws
            environment().get_template(name)
        self._script = render("live.js")
        digest = base64.b64encode(hashlib.sha256(self._script.encode()).digest()).decode()
        self.policy = f"{POLICY}; connect-src 'self'; script-src 'sha256-{digest}'"
        self.locked = self._render("locked.html", title="runscore watch")

    def draw(self, monitor: Monitor, faults: Sequence[str]) -> str:
        shown = contents(monitor, self._title, None, self._min_count, faults, is_live=True)
        return self._render("page.html", about=self._about, **shown)

    def _render(self, template: str, **values: object) -> str:
        return render(template, script=self._script, policy=self.policy, **values)
