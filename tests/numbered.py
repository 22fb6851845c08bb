"""Video whose frames spell their own numbers, in any container, and with any of the usual faults."""

import av
import cv2
import numpy as np
from builders import write_video

from signreel.media.frames import Span
from signreel.media.video import VideoReader

_BITS = 2 ** np.arange(12).reshape(2, 6)


def numbered(numbers, size=(96, 64)):
    """Twelve blocks, with the lowest bit at the top left."""
    blocks = (np.where(number & _BITS, 220, 30).astype(np.uint8) for number in numbers)
    return [cv2.resize(np.dstack([grey] * 3), size, interpolation=cv2.INTER_NEAREST) for grey in blocks]


def number_in(rgb):
    is_bright = cv2.resize(rgb, (6, 2), interpolation=cv2.INTER_AREA).mean(axis=2) > 127
    return int(_BITS[is_bright].sum())


def read(path, start=None, end=None):
    reader = VideoReader(str(path), Span(start, end))
    return list(reader.read()), reader


def numbers_in(path, start=None, end=None):
    return [number_in(frame.rgb()) for frame in read(path, start, end)[0]]


def write_numbered(path, numbers, first_stamp=0, size=(96, 64), **options):
    stamps = list(range(first_stamp, first_stamp + len(numbers)))
    return write_video(path, numbered(numbers, size), pts=stamps, **options)


def join(path, parts):
    """As `cat` does."""
    path.write_bytes(b"".join(part.read_bytes() for part in parts))
    return path


def copy_in_decoding_order(source, path):
    """As copying H.264 from AVI does: the stamps no longer say in which order frames are shown."""
    with av.open(source) as old, av.open(path, "w") as new:
        stream = new.add_stream_from_template(old.streams.video[0])
        packets = [packet for packet in old.demux() if packet.size]
        for packet, stamp in zip(packets, sorted(packet.pts for packet in packets), strict=True):
            packet.stream = stream
            packet.pts = packet.dts = stamp
            new.mux(packet)
    return path
