"""ROS 1 bags, ROS 2 bags and MCAP files, as a stream of frames. It needs no ROS."""

import warnings
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from steadysight.data.bag_rig import bag_rig, choose_topics, messages_on, topics_for
from steadysight.data.rig_sample import RigSample
from steadysight.data.ros_messages import cloud_of, image_of
from steadysight.data.sample import Sample
from steadysight.scene.errors import InputError
from steadysight.scene.rig import Rig

_SUFFIXES = (".bag", ".mcap", ".db3")
_MAX_GAP_S = 0.06  # between a scan and its image
_MAX_WAITING_SCANS, _MAX_KEPT_IMAGES = 6, 40  # so messages may be half a second out of step


class _Stamped(NamedTuple):
    time_s: float
    message: Any


def is_recording(path: Path) -> bool:
    return (path / "metadata.yaml").is_file() or (
        path.suffix.lower() in _SUFFIXES and path.is_file()
    )


class Recording:
    """Iterate over it for frames. `topics` are of points and of images; others are found."""

    def __init__(
        self, path: str | PathLike[str], rig: Rig | None = None, topics: Sequence[str] = ()
    ) -> None:
        self.path = Path(path)
        with self._opened() as reader:
            self.cloud_topic, images = choose_topics(reader, topics)
            if rig is None:
                self.rig, self.cameras = bag_rig(reader, self.cloud_topic, images)
            else:
                self.rig, self.cameras = rig, topics_for(reader, rig, images)
            self._count: int = sum(
                c.msgcount for c in reader.connections if c.topic == self.cloud_topic
            )

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[Sample]:
        unpaired = 0
        for number, (scan, images) in enumerate(self._paired()):
            unpaired += len(images) < len(self.cameras)
            source = f"{self.path}, frame {number}"
            yield RigSample(
                f"{number:06}",
                self.path.stem,
                self.path,
                sensors=self.rig,
                images={
                    name: partial(image_of, each, f"{source}, {name}")
                    for name, each in images.items()
                },
                cloud_reader=partial(cloud_of, scan.message, source),
                time_s=scan.time_s,
            )
        if unpaired:
            warnings.warn(
                f"{unpaired} of {len(self)} scans lack an image stamped within {_MAX_GAP_S:g} s",
                stacklevel=2,
            )

    def _paired(self) -> Iterator[tuple[_Stamped, dict[str, Any]]]:
        """A scan waits until each camera has an image from after it, but not for ever."""
        scans: deque[_Stamped] = deque()
        kept = {topic: deque[_Stamped](maxlen=_MAX_KEPT_IMAGES) for topic in self.cameras}

        def oldest() -> tuple[_Stamped, dict[str, Any]]:
            scan, images = scans.popleft(), {}
            for topic, recent in kept.items():
                while recent and recent[0].time_s < scan.time_s - _MAX_GAP_S:
                    recent.popleft()
                best = min(recent, key=lambda each: abs(each.time_s - scan.time_s), default=None)
                if best is not None and abs(best.time_s - scan.time_s) <= _MAX_GAP_S:
                    images[self.cameras[topic]] = best.message
            return scan, images

        with self._opened() as reader:
            for connection, logged_ns, raw in messages_on(
                reader, [self.cloud_topic, *self.cameras]
            ):
                message = reader.deserialize(raw, connection.msgtype)
                stamp = message.header.stamp
                time_s = stamp.sec + stamp.nanosec / 1e9 or logged_ns / 1e9
                kept.get(connection.topic, scans).append(_Stamped(time_s, message))
                while scans and (
                    len(scans) > _MAX_WAITING_SCANS
                    or all(each and each[-1].time_s >= scans[0].time_s for each in kept.values())
                ):
                    yield oldest()
        while scans:
            yield oldest()

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        from rosbags.highlevel import AnyReader
        from rosbags.typesys import Stores, get_typestore

        try:
            with AnyReader([self.path], default_typestore=get_typestore(Stores.LATEST)) as reader:
                yield reader
        except InputError as error:
            raise InputError(f"{self.path}: {error}") from None
        except Exception as error:  # its storage back ends' errors share no narrower base
            raise InputError(
                f"{self.path}: the recording is cut short or damaged ({error})"
            ) from None
