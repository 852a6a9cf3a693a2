"""Times runscore and its peers in turn, round after round, and prints a table row."""

import time

import numpy as np

HEADER = "| Work | runscore | Peers | Ratio to the fastest | Target |\n|---|---|---|---|---|"
only = ""


def sample(rows, seed=0):
    """Targets, predictions and weights."""
    rng = np.random.default_rng(seed)
    y = rng.lognormal(3, 0.5, rows)
    return y, y * rng.lognormal(0, 0.2, rows), rng.uniform(0.5, 2, rows)


def show(seconds):
    unit, size = next(
        (unit, size)
        for unit, size in [("s", 1), ("ms", 1e-3), ("µs", 1e-6), ("ns", 1e-9)]
        if seconds >= size or unit == "ns"
    )
    return f"{float(f'{seconds / size:.3g}'):g} {unit}"


def best_times(calls, seconds):
    """Each call's best time over at least three interleaved rounds.

    A turn outlasts the spinning of threads that the last contender may have left behind.
    """
    best = dict.fromkeys(calls, float("inf"))
    rounds, end = 0, time.perf_counter() + seconds
    while rounds < 3 or time.perf_counter() < end:
        for name, call in calls.items():
            turn = time.perf_counter()
            while time.perf_counter() - turn < (0.2 if best[name] > 1e-3 else 0.02):
                repeats, start = max(1, int(1e-3 / best[name])), time.perf_counter()
                for _ in range(repeats):
                    call()
                best[name] = min(best[name], (time.perf_counter() - start) / repeats)
        rounds += 1
    return best


def is_wanted(label):
    return only in label


def race(label, ours, peers, target=None, *, per=1, beside=None, seconds=0.6):
    """Print how many times faster `ours` is than the fastest of `peers`.

    `per` is the number of units of work in a call. `beside` is timed and shown, but not raced.
    """
    if not is_wanted(label):
        return
    best = best_times({"runscore": ours, **peers, **(beside or {})}, seconds)
    own = best.pop("runscore")
    ratio = min(best[name] for name in peers) / own
    others = ", ".join(f"{name} {show(taken / per)}" for name, taken in best.items())
    verdict = (
        "" if target is None else f"{target:.3g}×" + ("" if ratio >= target else " **missed**")
    )
    print(f"| {label} | {show(own / per)} | {others} | {ratio:.2f}× | {verdict} |", flush=True)


def note(label, figure, target=""):
    """Print a figure that is no race, such as a size."""
    if is_wanted(label):
        print(f"| {label} | {figure} | | | {target} |", flush=True)
