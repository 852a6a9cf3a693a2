"""Runs the parts of one task on several cores.

Threads start for the task and end with it. There is no pool to go stale in a child after
`fork`, and no Python code runs meanwhile, so Ctrl-C cannot land halfway.
"""

import os

import cython
from cython import Py_ssize_t, bint, p_void, pointer, void
from cython.cimports.cpython import pythread
from cython.cimports.runscore.support.structs import Crew, Task


def _thread_limit() -> int:
    if setting := os.environ.get("RUNSCORE_THREADS"):
        if not setting.isdecimal() or int(setting) < 1:
            raise ValueError(f"RUNSCORE_THREADS must be a whole number above 0, not {setting!r}")
        return min(int(setting), 1024)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, 16)


MOST_THREADS = cython.declare(Py_ssize_t, _thread_limit())
ROWS_WORTH_A_THREAD = cython.declare(Py_ssize_t, 1 << 18)
ROWS_WORTH_THE_GIL = cython.declare(Py_ssize_t, 1 << 14)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _work(argument: p_void) -> void:
    crew = cython.cast(pointer[Crew], argument)
    while True:
        pythread.PyThread_acquire_lock(crew.turn, pythread.WAIT_LOCK)
        part = crew.next_part
        crew.next_part += 1
        crew.working -= part >= crew.parts
        done: bint = part >= crew.parts
        last: bint = crew.working == 0
        pythread.PyThread_release_lock(crew.turn)
        if last:
            pythread.PyThread_release_lock(crew.finished)
        if done:
            return
        if not crew.task(crew.argument, part):
            crew.failed = True


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _work_and_wait(crew: pointer[Crew]) -> void:
    _work(crew)
    pythread.PyThread_acquire_lock(crew.finished, pythread.WAIT_LOCK)
    pythread.PyThread_release_lock(crew.finished)


def thread_count(rows: Py_ssize_t) -> Py_ssize_t:
    return max(1, min(MOST_THREADS, rows // ROWS_WORTH_A_THREAD))


def run_parts(
    task: Task, argument: p_void, parts: Py_ssize_t, rows: Py_ssize_t, release_gil: bint
) -> void:
    """Call `task(argument, part)` for each part. A task returns false when memory runs out.

    `rows` measures the work, in rows of the default suite.
    """
    if rows < ROWS_WORTH_THE_GIL:
        for part in range(parts):
            if not task(argument, part):
                raise MemoryError
        return
    crew = cython.declare(Crew)
    crew.task, crew.argument, crew.parts, crew.next_part = task, argument, parts, 0
    crew.working, crew.failed = 1, False
    crew.turn, crew.finished = pythread.PyThread_allocate_lock(), pythread.PyThread_allocate_lock()
    if not crew.turn or not crew.finished:
        raise MemoryError
    pythread.PyThread_acquire_lock(crew.finished, pythread.WAIT_LOCK)
    pythread.PyThread_acquire_lock(crew.turn, pythread.WAIT_LOCK)
    for _ in range(1, min(parts, thread_count(rows))):
        thread: cython.long = pythread.PyThread_start_new_thread(_work, cython.address(crew))
        crew.working += thread != -1
    pythread.PyThread_release_lock(crew.turn)
    if release_gil:
        with cython.nogil:
            _work_and_wait(cython.address(crew))
    else:
        _work_and_wait(cython.address(crew))
    pythread.PyThread_free_lock(crew.turn)
    pythread.PyThread_free_lock(crew.finished)
    if crew.failed:
        raise MemoryError
