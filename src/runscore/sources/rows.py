"""The standard library's CSV reader, with a limit on a cell's size that is ours alone.

`csv.field_size_limit` is one setting for the whole program. It is kept in the state of the module
`_csv`, so a second instance of that module has its own.
"""

import _csv
from collections.abc import Iterable
from importlib.util import module_from_spec
from typing import Any, NamedTuple

from runscore.sources.blocks import LONGEST_ROW

_spec: Any = _csv.__spec__
_own = module_from_spec(_spec)
_spec.loader.exec_module(_own)
_own.field_size_limit(LONGEST_ROW)

MalformedRow: type[Exception] = _own.Error


class Dialect(NamedTuple):
    delimiter: str
    escape: str | None

    def read(self, lines: Iterable[str], **options: bool) -> Any:
        """A `csv.reader`. Where spaces part the fields, a run of them counts as one."""
        if self.delimiter == " ":
            lines = (line.rstrip() + "\n" for line in lines)
            options["skipinitialspace"] = True
        return _own.reader(lines, delimiter=self.delimiter, escapechar=self.escape, **options)
