"""Each source is a context manager that reads in a thread of its own.

It calls `on_end` with None when its input ends, or with the error that stopped it. Once it is
left, it feeds nothing more.
"""

import threading
from collections.abc import Callable

OnEnd = Callable[[Exception | None], None]


def start(work: Callable[[], None], on_end: OnEnd) -> threading.Thread:
    def run() -> None:
        try:
            work()
        except Exception as error:
            on_end(error)
        else:
            on_end(None)

    thread = threading.Thread(target=run, name="runscore-source", daemon=True)
    thread.start()
    return thread
