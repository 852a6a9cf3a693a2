"""Events from Kafka. The offsets are part of the checkpoint, so Kafka itself is the journal."""

from __future__ import annotations

import gc
import logging
import threading
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray

from runscore.inputs.clock import from_seconds
from runscore.monitoring.joining.decoded import stamp
from runscore.monitoring.joining.events import as_nanoseconds
from runscore.monitoring.periods import nanoseconds
from runscore.monitoring.service.inbox import Inbox
from runscore.monitoring.service.ordering import EARLIEST, LATEST, Backlog, interleave
from runscore.monitoring.service.threads import OnEnd, start
from runscore.support.extras import require_extra

BATCH = 2000  # messages
MOST_AHEAD = 50_000  # lines of a partition that wait, before it is paused
POLL_SECONDS, IDLE_SECONDS, SURVEY_SECONDS, ANSWER_SECONDS = 0.05, 2.0, 2.0, 3.0
_DEFAULTS = {"group.id": "runscore", "fetch.wait.max.ms": 50, "fetch.queue.backoff.ms": 10}
_FIXED = {"enable.auto.commit": False, "auto.offset.reset": "error", "enable.partition.eof": True}
_ADVICE = "Give --accept-loss once, to go on from the oldest message that there is"

Place = tuple[str, int]
"""A topic and a partition."""


@dataclass(frozen=True)
class Subscription:
    servers: str
    topics: tuple[str, ...]
    settings: Mapping[str, str] = field(default_factory=dict)
    shard: tuple[int, int] = (1, 1)
    """Which one, from 1, of how many."""
    accepts_loss: bool = False


@dataclass
class _Partition:
    fetched: int
    """The offset after the last message that came, or below 0 for the oldest there is."""
    backlog: Backlog = field(default_factory=Backlog)
    ended_at: float | None = None
    is_paused: bool = False

    def is_idle(self) -> bool:
        return self.ended_at is not None and time.monotonic() - self.ended_at > IDLE_SECONDS


@contextmanager
def consuming(subscription: Subscription, inbox: Inbox, on_end: OnEnd) -> Iterator[None]:
    with closing(_Reader(subscription, inbox)) as reader:
        # Each batch of messages would set the collector off, only to be freed just after.
        thresholds = gc.get_threshold()
        gc.set_threshold(10 * BATCH)
        thread = start(reader.run, on_end)
        try:
            yield
        finally:
            reader.stopped.set()
            thread.join()
            gc.set_threshold(*thresholds)


class _Reader:
    """`inbox.topics` has each topic's id, its shard, and the next offset of each partition."""

    def __init__(self, subscription: Subscription, inbox: Inbox) -> None:
        self._kafka = kafka = require_extra("confluent_kafka", "kafka")
        self._subscription, self._inbox = subscription, inbox
        self.stopped = threading.Event()
        self._partitions: dict[Place, _Partition] = {}
        self._sizes: dict[str, int] = {}
        self._settings = inbox.monitor.settings
        inbox.monitor.age_until(EARLIEST)
        if fixed := _FIXED.keys() & subscription.settings.keys():
            raise ValueError(f"Kafka's {fixed.pop()} cannot be set, or events might be lost")
        for topic in subscription.topics:
            shard = inbox.topics.get(topic, {}).get("shard", subscription.shard)
            if tuple(shard) != subscription.shard:
                raise ValueError("the state is that of --shard {}/{}".format(*shard))
        common = {
            "bootstrap.servers": subscription.servers,
            "logger": logging.getLogger("runscore.kafka"),
            **subscription.settings,
        }
        try:
            self._consumer = kafka.Consumer(_DEFAULTS | common | _FIXED)
            admin = require_extra("confluent_kafka.admin", "kafka")
            self._admin = admin.AdminClient(common | {"log_level": 0})
        except kafka.KafkaException as error:
            raise ValueError(f"Kafka: {error.args[0].str()}") from None

    def close(self) -> None:
        self._consumer.close()

    def run(self) -> None:
        asked, due = None, 0.0
        while not self.stopped.is_set():
            if asked is None and time.monotonic() >= due:
                topics = self._kafka.TopicCollection(list(self._subscription.topics))
                asked = self._admin.describe_topics(topics, request_timeout=ANSWER_SECONDS)
            if asked is not None and all(answer.done() for answer in asked.values()):
                self._survey(asked)
                asked, due = None, time.monotonic() + SURVEY_SECONDS
            self._receive(self._consumer.consume(BATCH, POLL_SECONDS))
            self._release()

    def _survey(self, answers: dict[str, Any]) -> None:
        """Notice new topics and partitions, and topics that were made anew."""
        for topic, answer in answers.items():
            try:
                described = answer.result()
            except self._kafka.KafkaException as error:
                self._inbox.complain(f"waiting for the topic {topic}: {error.args[0].str()}")
                continue
            identity, size = str(described.topic_id), len(described.partitions)
            known = self._inbox.topics.get(topic)
            if known and known["id"] != identity:
                self._lose(f"the topic {topic} was deleted and made anew")
                for place in [place for place in self._partitions if place[0] == topic]:
                    self._consumer.incremental_unassign([self._kafka.TopicPartition(*place)])
                    del self._partitions[place]
                known = None
            if known and size > known["partitions"]:
                moved = ", so some ids have moved to another shard" * (
                    self._subscription.shard[1] > 1
                )
                self._inbox.complain(f"the topic {topic} now has {size} partitions{moved}")
            fresh = {"id": identity, "shard": list(self._subscription.shard), "offsets": {}}
            with self._inbox.lock:
                self._inbox.topics[topic] = (known or fresh) | {"partitions": size}
            self._assign(topic, size)

    def _assign(self, topic: str, size: int) -> None:
        (shard, shards), offsets = self._subscription.shard, self._inbox.topics[topic]["offsets"]
        self._sizes[topic] = size
        if shards > 1 and len(set(self._sizes.values())) > 1:
            self._inbox.complain(f"shards need topics with as many partitions each: {self._sizes}")
        for number in range(shard - 1, size, shards):
            if (topic, number) not in self._partitions:
                self._start(topic, number, offsets.get(str(number), self._kafka.OFFSET_BEGINNING))

    def _start(self, topic: str, number: int, offset: int) -> None:
        self._partitions[topic, number] = _Partition(offset)
        self._consumer.incremental_assign([self._kafka.TopicPartition(topic, number, offset)])

    def _lose(self, what: str) -> None:
        if not self._subscription.accepts_loss:
            raise ValueError(f"{what}, so events may be lost. {_ADVICE}")
        self._inbox.complain(f"{what}, so events may be lost")

    def _receive(self, messages: list[Any]) -> None:
        kind, notices = self._kafka.Message, []
        if any(map(kind.error, messages)):
            notices = [message for message in messages if message.error()]
            messages = [message for message in messages if not message.error()]
        arrived: defaultdict[Place, list[Any]] = defaultdict(list)
        for topic, of_topic in groupby(messages, kind.topic):
            for number, run in groupby(of_topic, kind.partition):
                arrived[topic, number] += run
        for place, own in arrived.items():
            if place in self._partitions:
                self._decode(place, own)
        for notice in notices:
            self._heed(notice)

    def _heed(self, notice: Any) -> None:
        error, codes = notice.error(), self._kafka.KafkaError
        place = notice.topic(), notice.partition()
        partition = self._partitions.get(place)
        if error.code() == codes._PARTITION_EOF:  # noqa: SLF001
            if partition and notice.offset() >= partition.fetched:
                partition.ended_at = partition.ended_at or time.monotonic()
        elif error.code() == codes._AUTO_OFFSET_RESET and partition:  # noqa: SLF001
            if partition.fetched >= 0:
                self._lose(
                    "offset {} of {}, partition {}, is gone".format(partition.fetched, *place)
                )
            self._consumer.incremental_unassign([self._kafka.TopicPartition(*place)])
            self._start(*place, self._kafka.OFFSET_BEGINNING)
            self._partitions[place].backlog = partition.backlog
        elif error.fatal():
            raise ValueError(f"Kafka: {error.str()}")
        else:
            self._inbox.complain(f"Kafka: {error.str()}")

    def _decode(self, place: Place, messages: list[Any]) -> None:
        partition = self._partitions[place]
        if messages[0].offset() < partition.fetched:  # fetched again after a pause
            messages = [message for message in messages if message.offset() >= partition.fetched]
            if not messages:
                return
        if partition.is_idle():  # as after an outage, when the others are about to wake too
            for other in self._partitions.values():
                other.ended_at = other.ended_at and time.monotonic()
        partition.fetched, partition.ended_at = messages[-1].offset() + 1, None
        kind = self._kafka.Message
        lines = self._inbox.decoder.decode_each([text or b"" for text in map(kind.value, messages)])
        stamp(lines, map(kind.timestamp, messages))
        if partition.backlog.lines or not self._is_timely(lines[0]):
            partition.backlog.extend(lines, list(map(kind.offset, messages)), self._times_of(lines))
            return
        partition.backlog.note(self._times_of(lines[-2:]))
        for at, reason in self._log(lines, {place: partition.fetched}):
            self._report(place, messages[at].offset(), reason)

    def _is_timely(self, line: Any) -> bool:
        """Whether a line is so recent on the wall clock that it need not wait its turn."""
        age = time.time_ns() - int(self._times_of([line])[0])
        return self._settings.clock == "wall" and age < nanoseconds(self._settings.max_wait) // 2

    def _times_of(self, lines: list[Any]) -> NDArray[np.int64]:
        """A line without a valid time is due at once."""
        seconds = [line and line.t for line in lines]
        if set(map(type, seconds)) <= {int, float}:
            return from_seconds(np.array(seconds, float))  # type: ignore[no-any-return]
        zone = self._inbox.monitor.form.zone
        exact = [line and line.t_ns for line in lines]
        each = zip(exact, seconds, strict=True)
        times = np.array([as_nanoseconds(t, zone) if ns is None else ns for ns, t in each])
        return np.where(times == LATEST, -LATEST - 1, times)

    def _release(self) -> None:
        if len(self._sizes) < len(set(self._subscription.topics)):
            until = -LATEST  # a topic that is not found yet may be the slowest
        else:
            busy = [each for each in self._partitions.values() if not each.is_idle()]
            until = min((each.backlog.reached for each in busy), default=LATEST)
        released = {}
        for place, partition in self._partitions.items():
            if partition.backlog.lines and (taken := partition.backlog.release(until))[0]:
                released[place] = taken
            is_ahead = len(partition.backlog.lines) > MOST_AHEAD // (1 + partition.is_paused)
            if is_ahead != partition.is_paused:
                act = self._consumer.pause if is_ahead else self._consumer.resume
                act([self._kafka.TopicPartition(*place)])
                partition.is_paused = is_ahead
        if released:
            self._log_by_time(released)
        self._inbox.monitor.age_until(until)

    def _log_by_time(self, released: dict[Place, Any]) -> None:
        lines = [line for own, _, _ in released.values() for line in own]
        order = interleave([times for _, _, times in released.values()])
        ends = {place: offsets[-1] + 1 for place, (_, offsets, _) in released.items()}
        if faults := self._log([lines[at] for at in order], ends):
            sources = [(place, each) for place, (_, own, _) in released.items() for each in own]
            for at, reason in faults:
                self._report(*sources[order[at]], reason)

    def _log(self, lines: list[Any], ends: dict[Place, int]) -> list[tuple[int, str]]:
        faults = []
        with self._inbox.lock:
            for first in range(0, len(lines), BATCH):
                own = self._inbox.log(lines[first : first + BATCH])
                faults += [(first + at, reason) for at, reason in own]
            for (topic, number), offset in ends.items():
                self._inbox.topics[topic]["offsets"][str(number)] = offset
        return faults

    def _report(self, place: Place, offset: int, reason: str) -> None:
        self._inbox.complain(f"{place[0]}, partition {place[1]}, offset {offset}: {reason:.400}")
