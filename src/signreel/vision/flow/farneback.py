"""The two compiled kernels of Farneback's optical flow: polynomial expansion and one refinement.

Around each pixel the image is fitted by `c + bx*x + by*y + axx*x² + ayy*y² + axy*x*y`. A shift between two
frames shows as a change of (bx, by), and is solved for by least squares over a window. The constants are the
ones that make the result equal OpenCV's. Rows are padded to a `stride` that is a multiple of LANES.

Numba's cache watches this file only: after a change to lanes.py, delete `__pycache__` here.
"""

from typing import Any, NamedTuple

import numpy as np

from signreel.vision.lanes import (
    LANES,
    aligned_zeros,
    all_less,
    first_less,
    if_less,
    inlined,
    kernel,
    load,
    splat,
    store,
    straddle,
)

FIT_RADIUS = 5
FIT_SIGMA = 1.2
WINDOW = 15  # `_sum_windows` adds it up as 4 + 4 + 4 + 3
TERMS = 5  # both the fit (bx, by, axx, ayy, axy) and the normal equations (gxx, gxy, gyy, hx, hy) have five

MARGIN_ROWS = 2  # above and below the fit, for loads whose weight is zero
_WINDOW_RADIUS = WINDOW // 2
# Pulls the flow of textureless regions to zero. It is 1e-3 for window means, and we keep window sums.
_RIDGE = 1e-3 * WINDOW**4
_ROUNDING_RIDGE = 2**-21
_EDGE_TRUST = (0.14, 0.14, 0.4472, 0.4472, 0.4472)
_EDGE = len(_EDGE_TRUST)


def _fit_constants() -> tuple[np.ndarray, np.ndarray]:
    """Gaussian taps times 1, x and x², and the entries of the inverse Gram matrix that the fit needs.

    The entries are halved, so that two frames' fits add up to their mean. That of axy is halved again, since it
    stands twice in the matrix of the quadratic.
    """
    x = np.arange(-FIT_RADIUS, FIT_RADIUS + 1)
    gaussian = np.exp(-(x**2) / (2 * FIT_SIGMA**2))
    gaussian /= gaussian.sum()
    xs, ys = (grid.ravel() for grid in np.meshgrid(x, x))
    basis = np.stack([np.ones_like(xs), xs, ys, xs**2, ys**2, xs * ys])
    inverse = np.linalg.inv(basis * np.outer(gaussian, gaussian).ravel() @ basis.T)
    taps = np.stack([gaussian, gaussian * x, gaussian * x**2])[:, FIT_RADIUS:]
    return np.ascontiguousarray(taps, np.float32), (inverse[[1, 0, 3, 5], [1, 3, 3, 5]] / [2, 2, 2, 4]).astype(
        np.float32
    )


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


def _edge_trust(length: int, padded_length: int) -> np.ndarray:
    """Each position's weight in the window sums: low near the edges, where the fit saw repeated pixels."""
    from_start = np.ones(length, np.float32)
    from_start[:_EDGE] = _EDGE_TRUST[:length]
    return np.pad(from_start * from_start[::-1], (0, padded_length - length))


class Workspace(NamedTuple):
    """What `refine` needs for frames of one size. A row of equations is (TERMS, LANES + stride + LANES)."""

    width: int
    xs: np.ndarray
    trust_x: np.ndarray
    trust_y: np.ndarray
    equations: np.ndarray  # one row, as are the next two
    recent: np.ndarray
    sums: np.ndarray
    ring: np.ndarray  # WINDOW rows, and one of zeros

    @classmethod
    def of(cls, height: int, width: int, stride: int) -> "Workspace":
        rows, xs = aligned_zeros(WINDOW + 4, TERMS, stride + 2 * LANES), aligned_zeros(stride)
        xs[:] = range(stride)
        return cls(
            width, xs, _edge_trust(width, stride), _edge_trust(height, height), rows[0], rows[1], rows[2], rows[3:]
        )


@kernel
def expand(image: np.ndarray, planes: np.ndarray, columns: np.ndarray) -> None:
    """Fit every pixel of `image`, which has a border of FIT_RADIUS rows and LANES columns.

    `planes` is (MARGIN_ROWS + H + MARGIN_ROWS, TERMS, stride), and `columns` room for three rows of `image`.
    """
    stride, span = planes.shape[2], image.shape[1]
    linear, constant = splat(_INVERSE_GRAM[0]), splat(_INVERSE_GRAM[1])
    square, cross = splat(_INVERSE_GRAM[2]), splat(_INVERSE_GRAM[3])
    for y in range(len(planes) - 2 * MARGIN_ROWS):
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
            fit = (by_x * linear, by_y * linear, axx, ayy, by_xy * cross)
            for term in range(TERMS):
                store(planes, ((y + MARGIN_ROWS) * TERMS + term) * stride + x, fit[term])


@inlined
def _three_weights(shift: Any) -> Any:
    zero = splat(0)
    after = if_less(zero, shift, shift, zero)
    before = after - shift
    return before, splat(1) - (before + after), after


@inlined
def _add_pixel(fit: Any, planes: np.ndarray, at: int, weight: Any) -> Any:
    stride = planes.shape[2]
    return (
        fit[0] + load(planes, at) * weight,
        fit[1] + load(planes, at + stride) * weight,
        fit[2] + load(planes, at + 2 * stride) * weight,
        fit[3] + load(planes, at + 3 * stride) * weight,
        fit[4] + load(planes, at + 4 * stride) * weight,
    )


@inlined
def _add_row(fit: Any, planes: np.ndarray, at: int, across: Any, down: Any) -> Any:
    fit = _add_pixel(fit, planes, at - 1, across[0] * down)
    fit = _add_pixel(fit, planes, at, across[1] * down)
    return _add_pixel(fit, planes, at + 1, across[2] * down)


@inlined
def _add_nearby(fit: Any, planes: np.ndarray, at: int, dx: Any, dy: Any, weight: Any) -> Any:
    """Add the fit at up to a pixel from `at`, interpolated bilinearly. All lanes read the same 3×3, so none gathers."""
    across, down, row = _three_weights(dx), _three_weights(dy), TERMS * planes.shape[2]
    fit = _add_row(fit, planes, at - row, across, down[0] * weight)
    fit = _add_row(fit, planes, at, across, down[1] * weight)
    return _add_row(fit, planes, at + row, across, down[2] * weight)


@inlined
def _add_anywhere(
    fit: Any, planes: np.ndarray, at: int, flow: np.ndarray, y: int, x: int, dx: Any, dy: Any, waiting: Any
) -> Any:
    """For the lanes in which `waiting` is 1. Flow is smooth, so the first one's 3×3 mostly serves them all."""
    zero, one = splat(0), splat(1)
    while True:
        lane = first_less(zero, waiting)
        if lane == LANES:
            return fit
        right, below = np.rint(flow[0, y, x + lane]), np.rint(flow[1, y, x + lane])
        rest_x, rest_y = dx - splat(right), dy - splat(below)
        served = if_less(rest_x * rest_x, one, if_less(rest_y * rest_y, one, waiting, zero), zero)
        fit = _add_nearby(fit, planes, at + int(below) * TERMS * planes.shape[2] + int(right), rest_x, rest_y, served)
        waiting = waiting - served


@inlined
def _store_equations(fit: Any, dx: Any, dy: Any, equations: np.ndarray, x: int) -> None:
    axx, ayy, axy, span = fit[2], fit[3], fit[4], equations.shape[1]
    bx, by = axx * dx + (axy * dy - fit[0]), axy * dx + (ayy * dy - fit[1])
    store(equations, LANES + x, axx * axx + axy * axy)
    store(equations, span + LANES + x, (axx + ayy) * axy)
    store(equations, 2 * span + LANES + x, ayy * ayy + axy * axy)
    store(equations, 3 * span + LANES + x, axx * bx + axy * by)
    store(equations, 4 * span + LANES + x, axy * bx + ayy * by)


@inlined
def _form_equations(planes: np.ndarray, next_planes: np.ndarray, flow: np.ndarray, y: int, room: Workspace) -> None:
    (_, height, stride), width, xs, equations = flow.shape, room.width, room.xs, room.equations
    zero, one, ys = splat(0), splat(1), splat(y)
    last_inner = width - _EDGE - LANES if _EDGE <= y < height - _EDGE else 0
    for x in range(0, stride, LANES):
        here = (y + MARGIN_ROWS) * TERMS * stride + x
        dx, dy = load(flow, y * stride + x), load(flow, (height + y) * stride + x)
        to_x, to_y = load(xs, x) + dx, ys + dy
        # Rounded as a position is, so that a still picture keeps a flow of exactly zero.
        near_x, near_y = to_x - load(xs, x), to_y - ys
        fit = (
            zero - load(planes, here),
            zero - load(planes, here + stride),
            load(planes, here + 2 * stride),
            load(planes, here + 3 * stride),
            load(planes, here + 4 * stride),
        )
        if 0 < x <= last_inner and all_less(dx * dx + dy * dy, one):
            _store_equations(_add_nearby(fit, next_planes, here, near_x, near_y, one), dx, dy, equations, x)
            continue
        # A NaN counts as outside, so no flow can send a load out of the planes.
        inside = if_less(to_x, splat(width - 1), if_less(to_x, zero, zero, one), zero)
        inside = if_less(to_y, splat(height - 1), if_less(to_y, zero, zero, inside), zero)
        twice = splat(2) - inside  # outside, this frame's quadratic stands for both
        fit = (fit[0], fit[1], fit[2] * twice, fit[3] * twice, fit[4] * twice)
        fit = _add_anywhere(fit, next_planes, here, flow, y, x, near_x, near_y, inside)
        trust = load(room.trust_x, x) * splat(room.trust_y[y])
        fit = (fit[0] * trust, fit[1] * trust, fit[2] * trust, fit[3] * trust, fit[4] * trust)
        _store_equations(fit, dx, dy, equations, x)
    span = equations.shape[1]
    for term in range(TERMS):
        store(equations, term * span, splat(equations[term, LANES]))
        store(equations, term * span + LANES + width, splat(equations[term, LANES + width - 1]))


@inlined
def _three_and_four(equations: np.ndarray, at: int) -> Any:
    three = load(equations, at + 1) + load(equations, at + 2) + load(equations, at + 3)
    return three, three + load(equations, at + 4)


@inlined
def _sum_windows(equations: np.ndarray, slot: int, ring: np.ndarray, recent: np.ndarray, sums: np.ndarray) -> None:
    """Put the sums over each pixel's window, which ends at this row of `equations`, in `sums`.

    Nothing is subtracted: a running sum in float32 would carry the rounding of a strong edge into the flat region
    below it. Instead rows come in blocks of WINDOW. `recent` sums this block so far, and the later slots of `ring`
    hold the previous block's sums from that slot to its end.
    """
    length = equations.size
    _, four = _three_and_four(equations, 0)
    three, next_four = _three_and_four(equations, LANES)
    # The window's first and third groups start on whole vectors, and its second and fourth halfway between.
    even, odd, four = four + next_four, four + three, next_four
    for at in range(0, length - 2 * LANES, LANES):
        three, next_four = _three_and_four(equations, at + 2 * LANES)
        next_odd = four + three
        across = even + straddle(odd, next_odd)
        even, odd, four = four + next_four, next_odd, next_four
        so_far = across + load(recent, at)
        store(ring, slot * length + at, across)
        store(recent, at, so_far)
        store(sums, at, so_far + load(ring, (slot + 1) * length + at))


@inlined
def _end_block(ring: np.ndarray, recent: np.ndarray) -> None:
    for at in range(0, recent.size, LANES):
        store(recent, at, splat(0))
        total = splat(0)
        for slot in range(WINDOW - 1, 0, -1):
            total = total + load(ring, slot * recent.size + at)
            store(ring, slot * recent.size + at, total)


@inlined
def _solve_row(sums: np.ndarray, flow: np.ndarray, y: int) -> None:
    _, height, stride = flow.shape
    span = sums.shape[1]
    for x in range(0, stride, LANES):
        gxx, gxy, gyy = load(sums, x), load(sums, span + x), load(sums, 2 * span + x)
        hx, hy = load(sums, 3 * span + x), load(sums, 4 * span + x)
        # Along a clean diagonal edge the determinant is all rounding error, which the second ridge outweighs.
        inverse = splat(1) / (gxx * gyy * splat(1 + _ROUNDING_RIDGE) - gxy * gxy + splat(_RIDGE))
        store(flow, y * stride + x, (gyy * hx - gxy * hy) * inverse)
        store(flow, (height + y) * stride + x, (gxx * hy - gxy * hx) * inverse)


@kernel
def refine(planes: np.ndarray, next_planes: np.ndarray, flow: np.ndarray, room: Workspace) -> None:
    """Improve `flow` (2, H, stride) in place, from one frame's `planes` to the next frame's.

    The equations, their window sums and the solve run as one sweep, so only WINDOW rows of equations exist at
    a time and they stay in cache. A row of `flow` is overwritten only after its own equations were formed.
    """
    height = flow.shape[1]
    room.recent.fill(0)
    for step in range(height + WINDOW - 1):
        y, slot = step - _WINDOW_RADIUS, step % WINDOW
        if step == 0 or 0 < y < height:  # rows past the top and the bottom repeat those
            _form_equations(planes, next_planes, flow, max(y, 0), room)
        _sum_windows(room.equations, slot, room.ring, room.recent, room.sums)
        if slot == WINDOW - 1:
            _end_block(room.ring, room.recent)
        if y >= _WINDOW_RADIUS:
            _solve_row(room.sums, flow, y - _WINDOW_RADIUS)
