"""The two compiled kernels of Farneback's optical flow: polynomial expansion and one refinement.

Around each pixel the image is fitted by `c + bx*x + by*y + axx*x² + ayy*y² + axy*x*y`. A shift between two
frames shows as a change of (bx, by), and is solved for by least squares over a window. The constants are the
ones that make the result equal OpenCV's. Rows are padded to a `stride` that is a multiple of LANES.

Numba's cache watches this file only: after a change to lanes.py, delete `__pycache__` here.
"""

from typing import Any

import numpy as np

from signreel.vision.jit import inlined, kernel
from signreel.vision.lanes import LANES, all_less, floor, if_less, load, splat, store, store_offsets, transpose

FIT_RADIUS = 5
FIT_SIGMA = 1.2
WINDOW = 15  # `_solve_row` sums it as five groups of three
TERMS = 5  # both the fit (bx, by, axx, ayy, axy) and the normal equations (gxx, gxy, gyy, hx, hy) have five

_WINDOW_RADIUS = WINDOW // 2
# Pulls the flow of textureless regions to zero. It is 1e-3 for window means, and we keep window sums.
_RIDGE = 1e-3 * WINDOW**4
_ROUNDING_RIDGE = 2**-21
_NEARBY = 0.99  # pixels


def _fit_constants() -> tuple[np.ndarray, np.ndarray]:
    """Gaussian taps times 1, x and x², and the entries of the inverse Gram matrix that the fit needs."""
    x = np.arange(-FIT_RADIUS, FIT_RADIUS + 1)
    gaussian = np.exp(-(x**2) / (2 * FIT_SIGMA**2))
    gaussian /= gaussian.sum()
    xs, ys = (grid.ravel() for grid in np.meshgrid(x, x))
    basis = np.stack([np.ones_like(xs), xs, ys, xs**2, ys**2, xs * ys])
    inverse = np.linalg.inv(basis * np.outer(gaussian, gaussian).ravel() @ basis.T)
    taps = np.stack([gaussian, gaussian * x, gaussian * x**2])[:, FIT_RADIUS:]
    return np.ascontiguousarray(taps, np.float32), inverse[[1, 0, 3, 5], [1, 3, 3, 5]].astype(np.float32)


_TAPS, _INVERSE_GRAM = _fit_constants()


@inlined
def _moments(values: np.ndarray, centre: int, step: int) -> Any:
    """Gaussian-weighted sums of `values` times 1, x and x², along the axis whose neighbours are `step` apart."""
    zeroth = load(values, centre) * splat(_TAPS[0, 0])
    first = second = splat(0)
    for distance in range(1, FIT_RADIUS + 1):
        before, after = load(values, centre - distance * step), load(values, centre + distance * step)
        zeroth = zeroth + (after + before) * splat(_TAPS[0, distance])
        first = first + (after - before) * splat(_TAPS[1, distance])
        second = second + (after + before) * splat(_TAPS[2, distance])
    return zeroth, first, second


@kernel
def expand(image: np.ndarray, planes: np.ndarray, table: np.ndarray) -> None:
    """Fit every pixel of `image`, which has a border of FIT_RADIUS rows and LANES columns.

    The fit is written twice: `planes` (H, TERMS, stride) suits reading along a row, and `table`
    (H + 1, stride, LANES) suits sampling at any position, since one load then takes a whole pixel.
    """
    height, _, stride = planes.shape
    span = image.shape[1]
    columns = np.empty((3, span), np.float32)
    linear, constant = splat(_INVERSE_GRAM[0]), splat(_INVERSE_GRAM[1])
    square, cross, zero = splat(_INVERSE_GRAM[2]), splat(_INVERSE_GRAM[3]), splat(0)
    for y in range(height):
        for x in range(0, span, LANES):
            zeroth, first, second = _moments(image, (y + FIT_RADIUS) * span + x, span)
            store(columns, x, zeroth)
            store(columns, span + x, first)
            store(columns, 2 * span + x, second)
        for x in range(0, stride, LANES):
            mean, by_x, by_xx = _moments(columns, LANES + x, 1)
            by_y, by_xy, _ = _moments(columns, span + LANES + x, 1)
            by_yy, _, _ = _moments(columns, 2 * span + LANES + x, 1)
            axx, ayy = mean * constant + by_xx * square, mean * constant + by_yy * square
            fit = (by_x * linear, by_y * linear, axx, ayy, by_xy * cross, zero, zero, zero)
            for term in range(TERMS):
                store(planes, (y * TERMS + term) * stride + x, fit[term])
            pixels = transpose(fit)
            for lane in range(LANES):
                store(table, (y * stride + x + lane) * LANES, pixels[lane])


@inlined
def _clamp(value: Any, high: Any) -> Any:
    # In this order a NaN becomes `high`, so no flow can send a load outside the table.
    capped = if_less(value, high, value, high)
    return if_less(capped, splat(0), splat(0), capped)


@inlined
def _sample(table: np.ndarray, cells: np.ndarray, fractions: np.ndarray, lane: int) -> Any:
    """One pixel's whole fit, interpolated bilinearly."""
    upper = cells[lane] * LANES
    lower = upper + table.shape[1] * LANES
    across, down = splat(fractions[lane]), splat(fractions[LANES + lane])
    left, right = load(table, upper), load(table, upper + LANES)
    left = left + (load(table, lower) - left) * down
    right = right + (load(table, lower + LANES) - right) * down
    return left + (right - left) * across


@inlined
def _anywhere(table: np.ndarray, to_x: Any, to_y: Any, width: int, cells: np.ndarray, fractions: np.ndarray) -> Any:
    """The five terms of the fit at eight positions, and 1 where a position is inside the frame."""
    zero, one, last_x, last_y = splat(0), splat(1), splat(width - 1), splat(table.shape[0] - 2)
    left, top = floor(to_x), floor(to_y)
    inside = if_less(to_x, last_x, if_less(to_x, zero, zero, one), zero)
    inside = if_less(to_y, last_y, if_less(to_y, zero, zero, inside), zero)
    store_offsets(cells, 0, _clamp(top, last_y - one), _clamp(left, last_x - one), table.shape[1])
    store(fractions, 0, to_x - left)
    store(fractions, LANES, to_y - top)
    there = transpose(
        (
            _sample(table, cells, fractions, 0),
            _sample(table, cells, fractions, 1),
            _sample(table, cells, fractions, 2),
            _sample(table, cells, fractions, 3),
            _sample(table, cells, fractions, 4),
            _sample(table, cells, fractions, 5),
            _sample(table, cells, fractions, 6),
            _sample(table, cells, fractions, 7),
        )
    )
    return there[0], there[1], there[2], there[3], there[4], inside


@inlined
def _three_weights(shift: Any) -> Any:
    zero = splat(0)
    after = if_less(shift, zero, zero, shift)
    before = after - shift
    return before, splat(1) - before - after, after


@inlined
def _along(planes: np.ndarray, at: int, across: Any) -> Any:
    return load(planes, at - 1) * across[0] + load(planes, at) * across[1] + load(planes, at + 1) * across[2]


@inlined
def _term_nearby(planes: np.ndarray, at: int, across: Any, down: Any) -> Any:
    row = TERMS * planes.shape[2]
    upper, middle, lower = (
        _along(planes, at - row, across),
        _along(planes, at, across),
        _along(planes, at + row, across),
    )
    return upper * down[0] + middle * down[1] + lower * down[2]


@inlined
def _nearby(planes: np.ndarray, here: int, dx: Any, dy: Any) -> Any:
    """`_anywhere` for shifts of under a pixel, as most are. All lanes read the same 3×3, so none gathers."""
    across, down, stride = _three_weights(dx), _three_weights(dy), planes.shape[2]
    return (
        _term_nearby(planes, here, across, down),
        _term_nearby(planes, here + stride, across, down),
        _term_nearby(planes, here + 2 * stride, across, down),
        _term_nearby(planes, here + 3 * stride, across, down),
        _term_nearby(planes, here + 4 * stride, across, down),
        splat(1),
    )


@inlined
def _take_in(value: Any, term: int, x: int, slot: int, ring: np.ndarray, recent: np.ndarray, sums: np.ndarray) -> None:
    """Put the sum of a term's last WINDOW rows in `sums`, without ever subtracting.

    A running sum in float32 would carry the rounding of a strong edge into the flat region below it. Instead rows
    come in blocks of WINDOW: `recent` sums this block so far, and the later slots of `ring` hold the previous
    block's sums from that slot to its end.
    """
    at, row = term * ring.shape[2] + x, TERMS * ring.shape[2]
    so_far = value + load(recent, at)
    store(ring, slot * row + at, value)
    store(recent, at, so_far)
    store(sums, term * sums.shape[1] + LANES + x, so_far + load(ring, (slot + 1) * row + at))


@inlined
def _end_row(ring: np.ndarray, recent: np.ndarray, y: int) -> None:
    row = TERMS * ring.shape[2]
    if y == 0:  # rows above the top repeat the first one
        for later in range(1, WINDOW):
            for at in range(0, row, LANES):
                store(ring, later * row + at, load(ring, at) * splat(WINDOW - later))
    if y % WINDOW == WINDOW - 1:
        for at in range(0, row, LANES):
            store(recent, at, splat(0))
        for earlier in range(WINDOW - 2, 0, -1):
            for at in range(earlier * row, (earlier + 1) * row, LANES):
                store(ring, at, load(ring, at) + load(ring, at + row))


@inlined
def _solve_row(sums: np.ndarray, triples: np.ndarray, flow: np.ndarray, y: int, width: int) -> None:
    """Sum the column `sums` across the window, and solve each pixel's 2×2 system into row `y` of `flow`."""
    _, height, stride = flow.shape
    span = sums.shape[1]
    for term in range(TERMS):
        store(sums, term * span, splat(sums[term, LANES]))
        store(sums, term * span + LANES + width, splat(sums[term, LANES + width - 1]))
    for term in range(TERMS):
        for at in range(term * span, term * span + stride + 2 * LANES, LANES):
            store(triples, at, load(sums, at + 1) + load(sums, at + 2) + load(sums, at + 3))
    for x in range(0, stride, LANES):
        gxx, gxy, gyy = _five(triples, x), _five(triples, span + x), _five(triples, 2 * span + x)
        hx, hy = _five(triples, 3 * span + x), _five(triples, 4 * span + x)
        # Along a clean diagonal edge the determinant is all rounding error, which the second ridge outweighs.
        inverse = splat(1) / (gxx * gyy * splat(1 + _ROUNDING_RIDGE) - gxy * gxy + splat(_RIDGE))
        store(flow, y * stride + x, (gyy * hx - gxy * hy) * inverse)
        store(flow, (height + y) * stride + x, (gxx * hy - gxy * hx) * inverse)


@inlined
def _five(triples: np.ndarray, at: int) -> Any:
    near = load(triples, at) + load(triples, at + 3)
    return near + (load(triples, at + 6) + load(triples, at + 9)) + load(triples, at + 12)


@kernel
def refine(
    planes: np.ndarray,
    next_planes: np.ndarray,
    table: np.ndarray,
    flow: np.ndarray,
    width: int,
    trust_x: np.ndarray,
    trust_y: np.ndarray,
) -> None:
    """Improve `flow` (2, H, stride) in place, from one frame's `planes` to the next frame's, and its `table`.

    The equations, their window sums and the solve run as one sweep, so only WINDOW rows of equations exist at
    a time and they stay in cache. A row of `flow` is overwritten only after its own equations were formed.
    """
    _, height, stride = flow.shape
    span = stride + 3 * LANES
    xs = np.arange(stride).astype(np.float32)
    cells, fractions = np.empty(LANES, np.int32), np.empty(2 * LANES, np.float32)
    ring, recent = np.zeros((WINDOW + 1, TERMS, stride), np.float32), np.zeros((TERMS, stride), np.float32)
    sums, triples = np.zeros((TERMS, span), np.float32), np.empty((TERMS, span), np.float32)
    zero, half = splat(0), splat(0.5)

    for y in range(height + _WINDOW_RADIUS):
        slot = y % WINDOW
        if y < height:
            row_trust = splat(trust_y[y])
            for x in range(0, stride, LANES):
                here = y * TERMS * stride + x
                dx, dy = load(flow, y * stride + x), load(flow, (height + y) * stride + x)
                to_x, to_y = load(xs, x) + dx, splat(y) + dy
                if 0 < y < height - 1 and 0 < x < width - LANES and all_less(dx * dx + dy * dy, splat(_NEARBY**2)):
                    # Rounded as a position is, so that a still picture keeps a flow of exactly zero.
                    there = _nearby(next_planes, here, to_x - load(xs, x), to_y - splat(y))
                else:
                    there = _anywhere(table, to_x, to_y, width, cells, fractions)
                inside = there[5]
                weight = load(trust_x, x) * row_trust * half
                axx, ayy = load(planes, here + 2 * stride), load(planes, here + 3 * stride)
                axy = load(planes, here + 4 * stride)
                axx = (axx + if_less(zero, inside, there[2], axx)) * weight
                ayy = (ayy + if_less(zero, inside, there[3], ayy)) * weight
                axy = (axy + if_less(zero, inside, there[4], axy)) * weight * half
                bx = (load(planes, here) - there[0] * inside) * weight + axx * dx + axy * dy
                by = (load(planes, here + stride) - there[1] * inside) * weight + axy * dx + ayy * dy
                _take_in(axx * axx + axy * axy, 0, x, slot, ring, recent, sums)
                _take_in((axx + ayy) * axy, 1, x, slot, ring, recent, sums)
                _take_in(ayy * ayy + axy * axy, 2, x, slot, ring, recent, sums)
                _take_in(axx * bx + axy * by, 3, x, slot, ring, recent, sums)
                _take_in(axy * bx + ayy * by, 4, x, slot, ring, recent, sums)
        else:  # rows past the bottom repeat the last one
            for term in range(TERMS):
                for x in range(0, stride, LANES):
                    _take_in(
                        load(ring, ((y - 1) % WINDOW * TERMS + term) * stride + x), term, x, slot, ring, recent, sums
                    )
        _end_row(ring, recent, y)
        if y >= _WINDOW_RADIUS:
            _solve_row(sums, triples, flow, y - _WINDOW_RADIUS, width)
