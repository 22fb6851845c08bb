"""Key out a backdrop of one colour, whichever colour that is, and take its tint off the signer.

Chroma is (Cb, Cr), centred on zero. A backdrop's colour is its chroma divided by its luma, which stays much the same in
a shadow. The length of that vector is its saturation.

A pixel's keyness is how much of the backdrop's hue it has, in levels of chroma. Its strength is its keyness divided by
the keyness that the backdrop would have at the same luma, so the backdrop itself has a strength of about 1.

Spill is the tint that the backdrop casts on the signer. A drawn silhouette is the body network's coarse mask of the
signer, as levels from 0 to SURE, with their skeleton drawn on it in levels above SURE.
"""

from collections.abc import Iterable

import cv2
import numpy as np

from signreel.vision.boxes import size_of, within
from signreel.vision.matte.masks import over, square
from signreel.vision.matte.silhouette import ON_TRUNK, SURE
from signreel.vision.views import resize

_RGB_TO_LUMA = np.array([0.299, 0.587, 0.114], np.float32)
_RGB_TO_CHROMA = np.array([[-0.1687, -0.3313, 0.5], [0.5, -0.4187, -0.0813]], np.float32)
_CHROMA_TO_RGB = np.array([[0, 1.402], [-0.3441, -0.7141], [1.772, 0]], np.float32)
_DARK_LUMA = 24  # this is added to luma before dividing by it, since the chroma of black cloth is all noise

_SAMPLE_SIDE = 96  # the long side at which frames are searched for a backdrop
_HUE_BINS = 36
_LEAST_SATURATION = 0.12  # a white wall under warm lamps reaches half of this
_LEAST_SHARE_OF_BORDER = 0.35  # a backdrop must fill this share of the frames' top, left and right borders

# Only the hues in a wedge around the backdrop's hue have any keyness. The wedge's half angle is _WEDGE_SHARE of the
# angle between the backdrop's hue and the hue of skin, within the two limits below.
_SKIN_HUE = np.array([-0.6, 0.8])  # it is much the same for every complexion
_WEDGE_SHARE = 0.6
_NARROWEST_WEDGE_RADIANS = 0.3
_WIDEST_WEDGE_RADIANS = 0.9

# These four thresholds are strengths: the most or the least that each kind of pixel is expected to have.
_MOST_SPILL = 0.08
_LEAST_OF_SHADOW = 0.12
_LEAST_OF_BACKDROP = 0.5
_MOST_OF_CLOTH = 0.7

_LEAST_SHARE_ON_SKELETON = 0.1  # a tinted patch is clothing if more than this share of it lies on the skeleton
_MOST_LIGHT_IN_SHADOW = 0.6  # a deep shadow has less than this share of the lit backdrop's luma

# A pixel is opaque if less than the first share of it is backdrop, and transparent if more than the second is.
_OPAQUE_BELOW = 0.15
_CLEAR_ABOVE = 0.85
_LEAST_ALPHA_TO_UNMIX = 0.25  # dividing by less would amplify noise into bright pixels
_RIM_PIXELS = 2  # an area must reach this far to each side of a pixel to be more than a rim


def _border_pixels(frame: np.ndarray) -> np.ndarray:
    """Return (N, 3) RGB samples of the top, left and right fifths of a frame, inside any black bars."""
    small = resize(frame, within(size_of(frame), _SAMPLE_SIDE))
    is_shown = small.max(axis=2) > _DARK_LUMA
    picture = small[is_shown.any(axis=1)][:, is_shown.any(axis=0)]
    border_height = picture.shape[0] // 5 + 1
    border_width = picture.shape[1] // 5 + 1
    borders = picture[:border_height], picture[:, :border_width], picture[:, -border_width:]
    return np.concatenate([border.reshape(-1, 3) for border in borders])


def backdrop_colour(frames: Iterable[np.ndarray]) -> np.ndarray | None:
    """Return the (2,) colour of the backdrop in some RGB `frames`, or None if no vivid hue dominates their borders."""
    pixels = np.concatenate([_border_pixels(frame) for frame in frames]).astype(np.float32)
    colours = pixels @ _RGB_TO_CHROMA.T / (pixels @ _RGB_TO_LUMA + _DARK_LUMA)[:, None]
    vivid_colours = colours[np.hypot(*colours.T) > _LEAST_SATURATION]
    turns = np.arctan2(*vivid_colours.T) / (2 * np.pi) % 1
    hue_bins = (turns * _HUE_BINS).astype(int) % _HUE_BINS
    commonest_bin = np.bincount(hue_bins, minlength=_HUE_BINS).argmax()
    is_within_a_bin = (hue_bins - commonest_bin + 1) % _HUE_BINS <= 2
    backdrop_colours = vivid_colours[is_within_a_bin]
    if len(backdrop_colours) <= _LEAST_SHARE_OF_BORDER * len(pixels):
        return None
    return np.median(backdrop_colours, axis=0)


def _luma_and_keyness(pixels: np.ndarray, hue: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the (H, W) luma and keyness of float32 RGB `pixels`, for the unit vector of the backdrop's `hue`."""
    crosswise = np.array([-hue[1], hue[0]])
    axes = np.stack([_RGB_TO_LUMA, hue @ _RGB_TO_CHROMA, crosswise @ _RGB_TO_CHROMA])
    luma, along_hue, across_hue = cv2.split(cv2.transform(pixels, axes))
    radians_to_skin = np.arccos(np.clip(hue @ _SKIN_HUE, -1, 1))
    wedge = np.clip(_WEDGE_SHARE * radians_to_skin, _NARROWEST_WEDGE_RADIANS, _WIDEST_WEDGE_RADIANS)
    return luma, np.maximum(along_hue - np.abs(across_hue) / np.float32(np.tan(wedge)), 0)


def _tinted_clothes(strength: np.ndarray, body: np.ndarray) -> np.ndarray:
    """Return the (H, W) bool pixels that have the backdrop's hue, but are clothes on the silhouette `body`.

    Jeans and a deep shadow both have a blue wall's hue, but more weakly than the wall. Only jeans cover the skeleton.
    """
    is_tinted = (strength > _MOST_SPILL) & ((strength < _MOST_OF_CLOTH) | (body == ON_TRUNK))
    tinted_on_body = (is_tinted & (body > SURE / 2)).astype(np.uint8)
    patch_count, patches = cv2.connectedComponents(
        cv2.morphologyEx(tinted_on_body, cv2.MORPH_OPEN, square(_RIM_PIXELS))
    )
    areas_on_skeleton = np.bincount(patches[body > SURE], minlength=patch_count)
    is_worn = areas_on_skeleton > _LEAST_SHARE_ON_SKELETON * np.bincount(patches.ravel())
    return (patches > 0) & is_worn[np.asarray(patches, np.int32)]


def _deep_shadows(strength: np.ndarray, luma: np.ndarray, body: np.ndarray) -> np.ndarray:
    """Return the (H, W) bool pixels off the skeleton that are far darker than the backdrop, but have its hue."""
    lit_backdrop = (strength > _MOST_OF_CLOTH).astype(np.uint8)
    backdrop_luma = cv2.mean(luma, lit_backdrop)[0]
    return (luma < _MOST_LIGHT_IN_SHADOW * backdrop_luma) & (strength > _LEAST_OF_SHADOW) & (body <= SURE)


def _spread(values: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Return a smooth (H, W) map of the `values` where `known` is 1, extrapolated to where it is 0.

    Far from any known value, the map tends to their mean.
    """
    width, height = size_of(values)
    coarse_size = max(width // 4, 1), max(height // 4, 1)
    sums = resize(values * known, coarse_size)
    weights = resize(known, coarse_size)
    mean = sums.sum() / max(weights.sum(), 1e-6)
    sums = cv2.GaussianBlur(sums, (0, 0), 1.5)
    weights = cv2.GaussianBlur(weights, (0, 0), 1.5)
    mean_weight = 1e-3
    return resize((sums + mean_weight * mean) / (weights + mean_weight), (width, height))


def _opacity(keyness: np.ndarray, plain_backdrop: np.ndarray) -> np.ndarray:
    """Return each pixel's opacity from 0 to 1, by comparing its keyness with the nearby `plain_backdrop`."""
    nearby_keyness = _spread(keyness, plain_backdrop)
    backdrop_share = np.minimum(keyness / np.maximum(nearby_keyness, 1), 1)
    alpha = np.clip((_CLEAR_ABOVE - backdrop_share) / (_CLEAR_ABOVE - _OPAQUE_BELOW), 0, 1) * (1 - plain_backdrop)
    # Away from the backdrop, a share of its colour is spill, and no sign that the pixel is see-through.
    is_well_inside = cv2.erode((alpha > 0.5).astype(np.uint8), square(_RIM_PIXELS)) > 0
    alpha[is_well_inside] = 1
    return alpha


def key(rgb: np.ndarray, backdrop: np.ndarray, body: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Return an RGB frame without the spill of the `backdrop` colour, and the frame's (H, W) uint8 matte.

    `body` is a recent silhouette, drawn at the frame's size. It tells clothes of the backdrop's hue from shadows.
    """
    saturation = float(np.hypot(*backdrop))
    hue = backdrop / saturation
    pixels = rgb.astype(np.float32)
    luma, keyness = _luma_and_keyness(pixels, hue)
    looks_like_backdrop = keyness > _LEAST_OF_BACKDROP * saturation * (luma + _DARK_LUMA)
    if body is not None:
        strength = keyness / (saturation * (luma + _DARK_LUMA))
        is_not_worn = ~_tinted_clothes(strength, body)
        looks_like_backdrop = (looks_like_backdrop | _deep_shadows(strength, luma, body)) & is_not_worn
        keyness *= is_not_worn
    # A shadow on the backdrop is as saturated as the backdrop. So is the rim of a black sleeve, so only wide areas
    # qualify as plain backdrop.
    plain_backdrop = cv2.erode(looks_like_backdrop.astype(np.uint8), square(_RIM_PIXELS)).astype(np.float32)
    if not plain_backdrop.any():
        return rgb, np.full(rgb.shape[:2], 255, np.uint8)
    alpha = _opacity(keyness, plain_backdrop)

    clean = pixels - keyness[..., None] * (_CHROMA_TO_RGB @ hue).astype(np.float32)
    # An edge pixel holds the backdrop's light as well as its hue, which would show as a halo.
    nearby_luma = _spread(luma, plain_backdrop)
    own_luma = (luma - (1 - alpha) * nearby_luma) / np.maximum(alpha, _LEAST_ALPHA_TO_UNMIX)
    clean += (np.clip(own_luma, 0, luma) - luma)[..., None]
    return np.clip(clean + 0.5, 0, 255).astype(np.uint8), cv2.convertScaleAbs(alpha, alpha=255)


def signer_in(alpha: np.ndarray, body: np.ndarray | None, is_moving: np.ndarray, least_area: float) -> np.ndarray:
    """Return the mask of what is opaque in `alpha`, the matte from `key`, without logos and specks.

    A piece stays if it has over `least_area` pixels, and either touches the drawn silhouette `body` or moves, as a hand
    does whose arm is out of the picture. `is_moving` is a bool map of any size. With no `body`, every piece stays.
    """
    mask = over(alpha, 127)
    if body is None:
        return mask
    piece_count, pieces, stats, _ = cv2.connectedComponentsWithStats(mask)
    is_body_or_moving = (body > SURE / 2) | (resize(is_moving.astype(np.uint8), size_of(mask)) > 0)
    touches_body_or_moves = np.bincount(pieces[is_body_or_moving], minlength=piece_count) > 0
    is_kept = touches_body_or_moves & (stats[:, cv2.CC_STAT_AREA] > least_area)
    return mask * is_kept[np.asarray(pieces, np.int32)]
