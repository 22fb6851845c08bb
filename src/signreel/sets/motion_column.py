"""The `motion` column: each frame's SpeedMap, with its levels as a grey JPEG."""

from signreel.media.images import decode_image, encode_image
from signreel.sets.columns import StoredMotion
from signreel.vision.motion import SpeedMap

_QUALITY = 85


def encode_motion(maps: list[SpeedMap]) -> StoredMotion:
    encoded = [encode_image(each.levels, quality=_QUALITY) for each in maps]
    return StoredMotion(maps=encoded, scales=[each.scale for each in maps])


def decode_motion(stored: StoredMotion, index: int) -> SpeedMap:
    return SpeedMap(decode_image(stored["maps"][index], grey=True), stored["scales"][index])
