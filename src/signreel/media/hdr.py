"""Turn high-dynamic-range (HDR) frames into the 8-bit pictures that an ordinary screen shows.

FFmpeg's own tone mapper is not used, because it takes seconds to start for each file. The formulas and their constants
are from ITU-R BT.2100. The signal is a frame's stored 16-bit codes, and light is the linear brightness they encode.
"""

from functools import cache

import cv2
import numpy as np

# The two transfer functions of HDR are identified by their numbers in ITU-T H.273.
PQ = 16  # perceptual quantiser
HLG = 18  # hybrid log-gamma

_CODE_COUNT = 2**16  # a signal has 16 bits
_REFERENCE_WHITE_NITS = 203  # HDR footage shows white paper this bright
_KNEE = 0.6  # light up to this share of white, which includes skin tones, is unchanged; brighter light is compressed
_DISPLAY_GAMMA = 2.4

_PQ_PEAK_NITS = 10_000
_PQ_M1, _PQ_M2 = 0.1593017578125, 78.84375
_PQ_C1 = 0.8359375
_PQ_C2 = 18.8515625
_PQ_C3 = 18.6875

_HLG_PEAK_NITS = 1000
_HLG_A = 0.17883277
_HLG_B = 0.28466892
_HLG_C = 0.55991073
_HLG_LUMA_EXPONENT = 0.2  # the system gamma of 1.2, less one

_BT2020_LUMA = np.array([[0.2627, 0.6780, 0.0593]], np.float32)
_BT2020_TO_BT709 = np.array(
    [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]], np.float32
)


def tone_map(rgb48: np.ndarray, transfer: int, *, wide_gamut: bool) -> np.ndarray:
    """Convert a (H, W, 3) uint16 signal, whose `transfer` is PQ or HLG, to (H, W, 3) uint8 RGB in BT.709.

    `wide_gamut` says that the signal has the primaries of BT.2020.
    """
    light = _light_table(transfer).take(rgb48)
    if transfer == HLG:
        scene_luma = cv2.transform(light, _BT2020_LUMA * (_REFERENCE_WHITE_NITS / _HLG_PEAK_NITS))
        light *= cv2.merge([scene_luma**_HLG_LUMA_EXPONENT] * 3)
    if wide_gamut:
        light = cv2.transform(light, _BT2020_TO_BT709)
    gain = _highlight_gain(light)
    codes: np.ndarray = cv2.multiply(light, cv2.merge([gain] * 3), scale=_CODE_COUNT - 1, dtype=cv2.CV_16U)
    return _display_table().take(codes)


def _highlight_gain(light: np.ndarray) -> np.ndarray:
    """Return the (H, W) factor that brings (H, W, 3) light below white. The channels share it, to keep the hue."""
    red, green, blue = np.moveaxis(light, -1, 0)
    brightest = np.maximum(np.maximum(red, green), np.maximum(blue, _KNEE))
    excess = brightest - _KNEE
    rolled_off = _KNEE + excess * (1 - _KNEE) / (excess + 1 - _KNEE)
    return rolled_off / brightest


@cache
def _light_table(transfer: int) -> np.ndarray:
    """Return the light of each 16-bit code, in units of reference white. HLG's system gamma is not yet applied."""
    signal = np.linspace(0, 1, _CODE_COUNT)
    if transfer == PQ:
        root = signal ** (1 / _PQ_M2)
        nits = _PQ_PEAK_NITS * (np.maximum(root - _PQ_C1, 0) / (_PQ_C2 - _PQ_C3 * root)) ** (1 / _PQ_M1)
    else:
        lower_half = signal**2 / 3
        upper_half = (np.exp((signal - _HLG_C) / _HLG_A) + _HLG_B) / 12
        nits = _HLG_PEAK_NITS * np.where(signal <= 0.5, lower_half, upper_half)
    return (nits / _REFERENCE_WHITE_NITS).astype(np.float32)


@cache
def _display_table() -> np.ndarray:
    """Return the 8-bit value that an ordinary screen needs for each 16-bit level of light."""
    light = np.linspace(0, 1, _CODE_COUNT)
    return np.rint(255 * light ** (1 / _DISPLAY_GAMMA)).astype(np.uint8)
