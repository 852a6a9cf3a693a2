"""Books each valid row: it waits, makes a pair, repeats another, expires or is evicted.

A row is booked without running Python code, so logging takes no lock.
"""

from __future__ import annotations

import threading
from typing import TYPE_CHECKING, Any

import cython
from cython import Py_ssize_t, bint, double, pointer
from cython.cimports.libc.stdint import int64_t
from cython.cimports.runscore.monitoring.joining.halves import Half
from cython.cimports.runscore.monitoring.joining.ledger import (
    LABEL,
    MATCHED,
    PREDICTION,
    Guess,
    new_guess,
)
from cython.cimports.runscore.monitoring.joining.sampling import rank
from cython.cimports.runscore.monitoring.joining.scoring import Scorer

SIDES = {"matched": MATCHED, "predictions": PREDICTION, "labels": LABEL}
MOST_MODELS = 1000  # for one id


@cython.cclass
class Booker(Scorer):  # type: ignore[misc]
    if TYPE_CHECKING:  # declared in a base's .pxd
        _counts: Any

    def _admit(
        self, half: pointer[Half], id: Any, key: Any, y_true: Any, guess: Guess | None
    ) -> cython.int:
        """Count a row in at the clock's present time. Nonzero if its pair was refused."""
        is_whole: bint = half.side == PREDICTION and y_true is not None
        self._wait_turn()
        self._expire()
        self._forget()  # here, while the id's bin is on its way from memory
        self._counts.logged += 1 + is_whole
        if not is_whole:
            refused = self._book(half, id, key, y_true, guess, False)
        elif guess is None:
            refused = self._pair(id, y_true, half.value, half.weight, half.time, key)
        else:
            refused = self._score(id, y_true, half.time, (guess,), 0)
        self._shed()
        return refused

    def _wait_turn(self) -> cython.int:
        """Return once a row can be booked in one go."""
        while True:
            if self._ledger.is_crowded():
                ledger = self._ledger
                ledger.widen()
            elif self._paused_by is None or self._paused_by == threading.get_ident():
                return 0
            else:
                with self._gate:
                    pass

    def _expire(self) -> cython.int:
        ledger, clock = self._ledger, self._clock
        now = clock.for_expiry()
        while (slot := ledger.pending.first()) and clock.is_long(ledger.entry(slot).time, now):
            self._counts.expired += ledger.rows_in(slot)
            ledger.drop_first(ledger.pending)
        while (slot := ledger.matched.first()) and clock.is_long(ledger.entry(slot).time, now):
            ledger.drop_first(ledger.matched)
        if self._sampler.scored < 1 and clock.now >= self._sampler.next_review:
            by_rows: double = ledger.pending.rows / cython.cast(double, self._most_rows)
            by_bytes: double = ledger.pending.bytes / cython.cast(double, self._most_bytes)
            self._sampler.review(max(by_rows, by_bytes), clock.now, clock.max_wait)
        return 0

    def _forget(self) -> cython.int:
        """Bring the matched ids within their limits."""
        ledger = self._ledger
        while ledger.matched.size > self._most_rows or 3 * ledger.matched.bytes > self._most_bytes:
            ledger.drop_first(ledger.matched)
        return 0

    def _export(self) -> Any:
        self._forget()
        return self._ledger.export()

    def _shed(self) -> cython.int:
        """Bring the pending rows within their limits."""
        ledger = self._ledger
        if ledger.pending.rows <= self._most_rows and ledger.pending.bytes <= self._most_bytes:
            return 0
        is_news: bint = self._sampler.scored == 1
        while ledger.pending.rows > self._most_rows or ledger.pending.bytes > self._most_bytes:
            slot = self._sampler.victim(ledger)
            self._counts.evicted += ledger.rows_in(slot)
            ledger.drop(slot)
        if is_news:
            self._overloaded()
        return 0

    def _book(
        self,
        half: pointer[Half],
        id: Any,
        key: Any,
        outputs: Any,
        guess: Guess | None,
        merging: bint,
    ) -> cython.int:
        """Let a row wait, or pair it, or count it as a repeat. Nonzero if its pair was refused."""
        ledger = self._ledger
        tag = ledger.tag(id)
        slot = ledger.find(id, tag)
        if not slot:
            if self._sampler.admitted < 1 and not merging and rank(id) >= self._sampler.admitted:
                self._counts.evicted += 1
                return 0
            return self._hold(ledger.add(id, tag, half.side, half.time), half, key, outputs, guess)
        held = ledger.entry(slot)
        if held.side == MATCHED:
            if half.side == LABEL or (guess is None and ledger.details[slot] is None):
                self._counts.duplicate += 1
                return 0
            return self._follow_up(slot, id, _as_guess(half, key, guess))
        if self._clock.is_long(held.time, half.time):
            self._counts.expired += ledger.rows_in(slot)
        elif self._clock.is_long(half.time, held.time):
            self._counts.expired += 1
            return 0
        elif held.side != half.side:
            return self._match(slot, half, id, key, outputs, guess)
        elif half.side == PREDICTION and (guess is not None or ledger.details[slot] is not None):
            return self._wait_beside(slot, _as_guess(half, key, guess), merging)
        else:
            self._counts.duplicate += 1
            if (merging and half.time < held.time) == self._replaces:
                return 0
        ledger.move(slot, half.side, half.time)
        return self._hold(slot, half, key, outputs, guess)

    def _hold(
        self, slot: cython.int, half: pointer[Half], key: Any, outputs: Any, guess: Guess | None
    ) -> cython.int:
        entry = self._ledger.entry(slot)
        entry.value, entry.weight = half.value, half.weight
        if guess is not None:
            self._ledger.fill(slot, None, (guess,))
        elif key is not None or outputs is not None:
            self._ledger.fill(slot, key, outputs)
        return 0

    def _guesses_in(self, slot: cython.int) -> tuple:  # type: ignore[type-arg]
        entry, guesses = self._ledger.entry(slot), self._ledger.details[slot]
        return guesses or (
            new_guess(entry.value, entry.time, entry.weight, self._ledger.keys[slot]),
        )

    def _wait_beside(self, slot: cython.int, guess: Guess, merging: bint) -> cython.int:
        """Add a guess to those of an id. They wait from the time of the earliest."""
        guesses = self._guesses_in(slot)
        place = _place_of(guess, guesses)
        if place < len(guesses):
            self._counts.duplicate += 1
            if (merging and guess.time < cython.cast(Guess, guesses[place]).time) == self._replaces:
                return 0
        elif place >= MOST_MODELS:
            return self._take_back(1, f"an id has at most {MOST_MODELS} models")
        guesses = (*guesses[:place], guess, *guesses[place + 1 :])
        earliest: int64_t = min([cython.cast(Guess, each).time for each in guesses])
        if earliest != self._ledger.entry(slot).time:
            self._ledger.move(slot, PREDICTION, earliest)
        return self._ledger.fill(slot, None, guesses)

    def _match(
        self,
        slot: cython.int,
        half: pointer[Half],
        id: Any,
        key: Any,
        outputs: Any,
        guess: Guess | None,
    ) -> cython.int:
        ledger = self._ledger
        if self._sampler.scored < 1 and rank(id) >= self._sampler.scored:
            self._counts.evicted += 1 + ledger.rows_in(slot)
            return ledger.drop(slot)
        entry = ledger.entry(slot)
        details = ledger.details[slot] if entry.more_bytes else None
        held = cython.declare(Half, Half(entry.side, entry.time, entry.value, entry.weight))
        label, prediction = cython.address(held), half
        if half.side == LABEL:
            label, prediction = half, cython.address(held)
            key, guesses = ledger.keys[slot] if entry.more_bytes else None, details
        else:
            outputs, guesses = details, None if guess is None else (guess,)
        ledger.move(slot, MATCHED, self._clock.now)
        entry.value = label.value
        if guesses is None:
            time = label.time if self._timed_by == LABEL else prediction.time
            return self._pair(id, label.value, prediction.value, prediction.weight, time, key)
        y_true = label.value if outputs is None else outputs
        ledger.fill(slot, None, (y_true, label.time, *guesses))
        return self._score(id, y_true, label.time, guesses, 0)

    def _follow_up(self, slot: cython.int, id: Any, guess: Guess) -> cython.int:
        """Score a prediction whose label has already met another."""
        entry, known = self._ledger.entry(slot), self._ledger.details[slot]
        if known is None and entry.value == entry.value:  # format 1 kept no labels
            known = entry.value, entry.time, new_guess(None, entry.time, 1.0, None)
        if known is None or _place_of(guess, known[2:]) < len(known) - 2:
            self._counts.duplicate += 1
            return 0
        if len(known) - 2 >= MOST_MODELS:
            return self._take_back(1, f"an id has at most {MOST_MODELS} models")
        self._ledger.fill(slot, None, (*known, guess))
        return self._score(id, known[0], known[1], (*known[2:], guess), len(known) - 2)

    def _require_other_pairs(self, matched: Any) -> None:
        """Refuse another monitor's matched rows if it has scored a prediction that this one has."""
        ledger, clock = self._ledger, self._clock
        for id, time, _, _, _, details in matched.each() if ledger.matched.size else ():
            slot = ledger.find(id, ledger.tag(id))
            entry = ledger.entry(slot)
            if (
                slot
                and entry.side == MATCHED
                and not (clock.is_long(entry.time, time) or clock.is_long(time, entry.time))
                and _models(details) & _models(ledger.details[slot])
            ):
                raise ValueError(
                    f"cannot merge the monitors: both have scored the id {id!r:.80}, which would "
                    "count twice. If its rows are not the same ones, merge their snapshots"
                )

    def _take_in(self, counts: dict[str, int], sides: list[Any]) -> None:
        """Merge in another monitor's counts and rows, in one call that Ctrl-C does not split.

        Each side comes with its rows, as (id, time, value, weight, key, details).
        """
        own: dict[str, int] = self._counts
        self._counts = {name: own[name] + counts[name] for name in own}
        half = cython.declare(Half)
        for half.side, rows in sides:
            for id, half.time, half.value, half.weight, key, details in rows:
                self._wait_turn()
                if half.side == MATCHED:
                    self._remember(cython.address(half), id, details)
                elif half.side == LABEL or details is None:
                    self._book(cython.address(half), id, key, details, None, True)
                else:
                    for guess in details:
                        half.time = guess.time
                        self._book(cython.address(half), id, None, None, guess, True)
        self._catch_up()  # only now, or a row could leave just before its other half comes

    def _remember(self, half: pointer[Half], id: Any, details: Any) -> cython.int:
        """Take over an id that another monitor has matched. What waits for it here meets it."""
        ledger = self._ledger
        waiting: tuple[Any, ...] = ()
        tag = ledger.tag(id)
        slot = ledger.find(id, tag)
        if not slot:
            slot = ledger.add(id, tag, MATCHED, half.time)
        elif ledger.entry(slot).side == MATCHED and ledger.entry(slot).time >= half.time:
            return 0
        else:
            self._counts.duplicate += ledger.entry(slot).side == LABEL
            waiting = self._guesses_in(slot) if ledger.entry(slot).side == PREDICTION else ()
            ledger.move(slot, MATCHED, half.time)
        self._hold(slot, half, None, details, None)
        for guess in waiting:
            self._follow_up(slot, id, guess)
        return 0

    def _overloaded(self) -> None:
        raise NotImplementedError


@cython.cfunc
def _as_guess(half: pointer[Half], key: Any, guess: Guess | None) -> Guess:
    return new_guess(half.value, half.time, half.weight, key) if guess is None else guess


@cython.cfunc
def _place_of(guess: Guess, guesses: tuple) -> Py_ssize_t:  # type: ignore[type-arg]
    """Where the same model's guess is; else the end."""
    for place in range(len(guesses)):
        if cython.cast(Guess, guesses[place]).model == guess.model:
            return place
    return len(guesses)


def _models(details: Any) -> set[str | None]:
    """Those that were scored for a matched id."""
    return {None} if details is None else {guess.model for guess in details[2:]}
