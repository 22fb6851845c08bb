"""Keys out a backdrop of one colour, whichever that is, and takes its tint off the signer."""

from collections.abc import Iterable

import cv2
import numpy as np

from signreel.vision.boxes import within
from signreel.vision.matte.silhouette import SURE, TRUNK
from signreel.vision.views import resize

_SAMPLE_SIDE = 96
_HUES = 36
_LEAST_SATURATION = 0.12  # chroma over luma; a white wall under warm lamps reaches half of it
_LEAST_SHARE_OF_RIM = 0.35
_DARK_LUMA = 24  # added to luma before dividing by it: the chroma of black cloth is all noise
_SKIN_HUE = np.array([-0.6, 0.8])  # Cb and Cr, much the same for every complexion
_WEDGE_RADIANS = (0.3, 0.9)
_SURE_SHARE_OF_KEY = 0.5
_OPAQUE_BELOW, _CLEAR_ABOVE = 0.15, 0.85  # shares of the backdrop in a pixel
# Shares of the backdrop's saturation.
_MOST_SPILL, _LEAST_STRENGTH_OF_SHADOW, _MOST_STRENGTH_OF_CLOTH = 0.08, 0.12, 0.7
_WORN_SHARE, _SHADOW_SHARE_OF_LIGHT = 0.1, 0.6
_WIDE = np.ones((5, 5), np.uint8)

_TO_LUMA = np.array([0.299, 0.587, 0.114], np.float32)
_TO_CHROMA = np.array([[-0.1687, -0.3313, 0.5], [0.5, -0.4187, -0.0813]], np.float32)
_FROM_CHROMA = np.array([[0, 1.402], [-0.3441, -0.7141], [1.772, 0]], np.float32)


def backdrop_colour(frames: Iterable[np.ndarray]) -> np.ndarray | None:
    """The (2,) chroma over luma of the commonest clear hue along the frames' top and sides; None if none rules."""
    rims = []
    for frame in frames:
        small = resize(frame, within((frame.shape[1], frame.shape[0]), _SAMPLE_SIDE))
        is_shown = small.max(axis=2) > _DARK_LUMA  # letterbox bars are no part of the rim
        small = small[is_shown.any(axis=1)][:, is_shown.any(axis=0)]
        down, across = (side // 5 + 1 for side in small.shape[:2])
        rims += [part.reshape(-1, 3) for part in (small[:down], small[:, :across], small[:, -across:])]
    pixels = np.concatenate(rims).astype(np.float32)
    colours = pixels @ _TO_CHROMA.T / (pixels @ _TO_LUMA + _DARK_LUMA)[:, None]
    vivid = colours[np.hypot(*colours.T) > _LEAST_SATURATION]
    hues = (np.arctan2(*vivid.T) / (2 * np.pi) % 1 * _HUES).astype(int) % _HUES
    commonest = np.bincount(hues, minlength=_HUES).argmax()
    backdrop = vivid[(hues - commonest + 1) % _HUES <= 2]
    return np.median(backdrop, axis=0) if len(backdrop) > _LEAST_SHARE_OF_RIM * len(pixels) else None


def _spread(values: np.ndarray, known: np.ndarray) -> np.ndarray:
    """`values`, with each pixel that is not `known` taking after the nearest that are."""
    size = values.shape[::-1]
    coarse = max(size[0] // 4, 1), max(size[1] // 4, 1)
    total, weight = (resize(each, coarse) for each in (values * known, known))
    overall = total.sum() / max(weight.sum(), 1e-6)
    total, weight = (cv2.GaussianBlur(each, (0, 0), 1.5) for each in (total, weight))
    return resize((total + 1e-3 * overall) / (weight + 1e-3), size)


def _cloth_and_shadow(strength: np.ndarray, luma: np.ndarray, body: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Jeans and a deep shadow both have a blue wall's hue, at less than its strength. Only jeans cover the bones."""
    is_tinted = (strength > _MOST_SPILL) & ((strength < _MOST_STRENGTH_OF_CLOTH) | (body == TRUNK))
    on_body = cv2.morphologyEx((is_tinted & (body > SURE / 2)).astype(np.uint8), cv2.MORPH_OPEN, _WIDE)
    count, patches = cv2.connectedComponents(on_body)
    is_worn = np.bincount(patches[body > SURE], minlength=count) > _WORN_SHARE * np.bincount(patches.ravel())
    is_cloth, is_lit = (
        (patches > 0) & is_worn[np.asarray(patches, np.int32)],
        (strength > _MOST_STRENGTH_OF_CLOTH).astype(np.uint8),
    )
    is_dark = (luma < _SHADOW_SHARE_OF_LIGHT * cv2.mean(luma, is_lit)[0]) & (strength > _LEAST_STRENGTH_OF_SHADOW)
    return is_cloth, (is_dark & ~is_cloth & (body <= SURE)).astype(np.uint8)


def key(rgb: np.ndarray, backdrop: np.ndarray, body: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    """The frame without the backdrop's spill, and its (H, W) uint8 alpha. `body` is a recent silhouette, drawn."""
    saturation = float(np.hypot(*backdrop))
    along = backdrop / saturation
    axes = np.stack([_TO_LUMA, along @ _TO_CHROMA, np.array([-along[1], along[0]]) @ _TO_CHROMA])
    pixels = rgb.astype(np.float32)
    luma, towards, across = cv2.split(cv2.transform(pixels, axes))
    # Positive only near the backdrop's hue: the nearer that is to skin, as yellow is, the narrower the wedge.
    wedge = np.clip(0.6 * np.arccos(np.clip(along @ _SKIN_HUE, -1, 1)), *_WEDGE_RADIANS)
    keyness = np.maximum(towards - np.abs(across) / np.float32(np.tan(wedge)), 0)
    is_shadow = np.zeros(luma.shape, np.uint8)
    if body is not None:
        strength = keyness / (saturation * (luma + _DARK_LUMA))
        is_cloth, is_shadow = _cloth_and_shadow(strength, luma, body)
        keyness *= ~is_cloth
    # A shadow on the backdrop has its saturation, but so has the rim of a black sleeve: only wide areas count.
    looks_like_it = (keyness > _SURE_SHARE_OF_KEY * saturation * (luma + _DARK_LUMA)).astype(np.uint8)
    is_backdrop = cv2.erode(looks_like_it | is_shadow, _WIDE).astype(np.float32)
    if not is_backdrop.any():
        return rgb, np.full(rgb.shape[:2], 255, np.uint8)
    nearby_keyness, nearby_luma = (_spread(values, is_backdrop) for values in (keyness, luma))
    share = np.minimum(keyness / np.maximum(nearby_keyness, 1), 1)
    alpha = np.clip((_CLEAR_ABOVE - share) / (_CLEAR_ABOVE - _OPAQUE_BELOW), 0, 1) * (1 - is_backdrop)
    # Away from the backdrop, a share of its colour is spill, and not a sign that the pixel is see-through.
    alpha[cv2.erode((alpha > 0.5).astype(np.uint8), _WIDE) > 0] = 1
    clean = pixels - keyness[..., None] * (_FROM_CHROMA @ along).astype(np.float32)
    # An edge pixel holds the backdrop's light as well as its hue, which would show as a halo.
    own_luma = (luma - (1 - alpha) * nearby_luma) / np.maximum(alpha, 0.25)
    clean += (np.clip(own_luma, 0, luma) - luma)[..., None]
    return np.clip(clean + 0.5, 0, 255).astype(np.uint8), cv2.convertScaleAbs(alpha, alpha=255)


def signer_in(alpha: np.ndarray, body: np.ndarray | None, is_moving: np.ndarray, least_area: float) -> np.ndarray:
    """The uint8 mask of what was not keyed, less logos and specks. A hand whose arm is out of the picture moves."""
    mask = (alpha > 127).astype(np.uint8)
    if body is None:
        return mask
    count, parts, stats, _ = cv2.connectedComponentsWithStats(mask)
    is_alive = (body > SURE / 2) | (resize(is_moving.astype(np.uint8), mask.shape[::-1]) > 0)
    is_kept = (np.bincount(parts[is_alive], minlength=count) > 0) & (stats[:, cv2.CC_STAT_AREA] > least_area)
    return mask * is_kept[np.asarray(parts, np.int32)]
