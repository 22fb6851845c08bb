"""The two compiled kernels of Farneback's optical flow: polynomial expansion and one refinement.

Around each pixel the image is fitted by `c + bx*x + by*y + axx*x² + ayy*y² + axy*x*y`. A shift between two
frames shows as a change of (bx, by), and is solved for by least squares over a window. The constants are the
ones that make the result equal OpenCV's. Rows are padded to a `stride` that is a multiple of LANES.

Numba's cache watches this file only: after a change to lanes.py, delete `__pycache__` here.
"""

from typing import Any

import numpy as np

from signreel.vision.jit import inlined, kernel
from signreel.vision.lanes import LANES, floor, if_less, load, splat, store, store_offsets, transpose

FIT_RADIUS = 5
FIT_SIGMA = 1.2
WINDOW = 15  # `_solve_row` sums it as five groups of three
TERMS = 5  # both the fit (bx, by, axx, ayy, axy) and the normal equations (gxx, gxy, gyy, hx, hy) have five

_WINDOW_RADIUS = WINDOW // 2
# Pulls the flow of textureless regions to zero. It is 1e-3 for window means, and we keep window sums.
_RIDGE = 1e-3 * WINDOW**4
_ROUNDING_RIDGE = 2**-21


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
def _locate_row(flow: np.ndarray, y: int, width: int, xs: np.ndarray, cells: np.ndarray, landing: np.ndarray) -> None:
    """Where row `y` lands in the next frame: table offsets in `cells`; fractions, and 1 if inside, in `landing`."""
    _, height, stride = flow.shape
    zero, one, last_x, last_y = splat(0), splat(1), splat(width - 1), splat(height - 1)
    for x in range(0, stride, LANES):
        to_x = load(xs, x) + load(flow, y * stride + x)
        to_y = splat(y) + load(flow, (height + y) * stride + x)
        left, top = floor(to_x), floor(to_y)
        inside = if_less(to_x, last_x, if_less(to_x, zero, zero, one), zero)
        inside = if_less(to_y, last_y, if_less(to_y, zero, zero, inside), zero)
        store_offsets(cells, x, _clamp(top, last_y - one), _clamp(left, last_x - one), stride)
        store(landing, x, to_x - left)
        store(landing, stride + x, to_y - top)
        store(landing, 2 * stride + x, inside)


@inlined
def _sample(table: np.ndarray, cells: np.ndarray, landing: np.ndarray, x: int) -> Any:
    """One pixel's whole fit, interpolated bilinearly."""
    upper = cells[np.uintp(x)] * LANES
    lower = upper + table.shape[1] * LANES
    across, down = splat(landing[0, np.uintp(x)]), splat(landing[1, np.uintp(x)])
    left, right = load(table, upper), load(table, upper + LANES)
    left = left + (load(table, lower) - left) * down
    right = right + (load(table, lower + LANES) - right) * down
    return left + (right - left) * across


@inlined
def _sum_columns(ring: np.ndarray, recent: np.ndarray, sums: np.ndarray, y: int) -> None:
    """Put the sum of the last WINDOW rows of equations in `sums`, without ever subtracting.

    A running sum in float32 would carry the rounding of a strong edge into the flat region below it. Instead rows
    come in blocks of WINDOW: `recent` sums this block so far, and the later slots of `ring` hold the previous
    block's sums from that slot to its end.
    """
    stride, span = ring.shape[2], sums.shape[1]
    row, slot = TERMS * stride, y % WINDOW
    if y == 0:  # rows above the top repeat the first one
        for later in range(1, WINDOW):
            for at in range(0, row, LANES):
                store(ring, later * row + at, load(ring, at) * splat(WINDOW - later))
    for term in range(TERMS):
        for x in range(0, stride, LANES):
            at = term * stride + x
            so_far = load(ring, slot * row + at)
            if slot > 0:
                so_far = so_far + load(recent, at)
            store(recent, at, so_far)
            store(sums, term * span + LANES + x, so_far + load(ring, (slot + 1) * row + at))
    if slot == WINDOW - 1:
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
    table: np.ndarray,
    flow: np.ndarray,
    width: int,
    trust_x: np.ndarray,
    trust_y: np.ndarray,
) -> None:
    """Improve `flow` (2, H, stride) in place, from one frame's `planes` to the next frame's `table`.

    The equations, their window sums and the solve run as one sweep, so only WINDOW rows of equations exist at
    a time and they stay in cache. A row of `flow` is overwritten only after its own equations were formed.
    """
    _, height, stride = flow.shape
    span = stride + 3 * LANES
    xs = np.arange(stride).astype(np.float32)
    cells = np.empty(stride, np.int32)
    landing = np.empty((3, stride), np.float32)
    ring, recent = np.zeros((WINDOW + 1, TERMS, stride), np.float32), np.empty((TERMS, stride), np.float32)
    sums, triples = np.zeros((TERMS, span), np.float32), np.empty((TERMS, span), np.float32)
    zero, half = splat(0), splat(0.5)

    for y in range(height + _WINDOW_RADIUS):
        newest = y % WINDOW * TERMS * stride
        if y < height:
            _locate_row(flow, y, width, xs, cells, landing)
            row_trust = splat(trust_y[y])
            for x in range(0, stride, LANES):
                there = transpose(
                    (
                        _sample(table, cells, landing, x),
                        _sample(table, cells, landing, x + 1),
                        _sample(table, cells, landing, x + 2),
                        _sample(table, cells, landing, x + 3),
                        _sample(table, cells, landing, x + 4),
                        _sample(table, cells, landing, x + 5),
                        _sample(table, cells, landing, x + 6),
                        _sample(table, cells, landing, x + 7),
                    )
                )
                here = y * TERMS * stride + x
                inside = load(landing, 2 * stride + x)
                weight = load(trust_x, x) * row_trust * half
                axx, ayy = load(planes, here + 2 * stride), load(planes, here + 3 * stride)
                axy = load(planes, here + 4 * stride)
                axx = (axx + if_less(zero, inside, there[2], axx)) * weight
                ayy = (ayy + if_less(zero, inside, there[3], ayy)) * weight
                axy = (axy + if_less(zero, inside, there[4], axy)) * weight * half
                dx, dy = load(flow, y * stride + x), load(flow, (height + y) * stride + x)
                bx = (load(planes, here) - there[0] * inside) * weight + axx * dx + axy * dy
                by = (load(planes, here + stride) - there[1] * inside) * weight + axy * dx + ayy * dy
                store(ring, newest + x, axx * axx + axy * axy)
                store(ring, newest + stride + x, (axx + ayy) * axy)
                store(ring, newest + 2 * stride + x, ayy * ayy + axy * axy)
                store(ring, newest + 3 * stride + x, axx * bx + axy * by)
                store(ring, newest + 4 * stride + x, axy * bx + ayy * by)
        else:  # rows past the bottom repeat the last one
            for at in range(0, TERMS * stride, LANES):
                store(ring, newest + at, load(ring, (y - 1) % WINDOW * TERMS * stride + at))
        _sum_columns(ring, recent, sums, y)
        if y >= _WINDOW_RADIUS:
            _solve_row(sums, triples, flow, y - _WINDOW_RADIUS, width)
