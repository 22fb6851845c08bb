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
    back_4,
    back_8,
    first_less,
    if_less,
    inlined,
    kernel,
    load,
    splat,
    store,
)

FIT_RADIUS = 5
FIT_SIGMA = 1.2
WINDOW = 15  # `_sum_across` adds it up as 4 + 4 + 4 + 3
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
def _load_terms(array: np.ndarray, at: int, step: int) -> Any:
    third = at + 2 * step
    return (
        load(array, at),
        load(array, at + step),
        load(array, third),
        load(array, third + step),
        load(array, third + 2 * step),
    )


@inlined
def _store_terms(array: np.ndarray, at: int, step: int, terms: Any) -> None:
    for term in range(TERMS):
        store(array, at + term * step, terms[term])


@inlined
def _plus(a: Any, b: Any) -> Any:
    return a[0] + b[0], a[1] + b[1], a[2] + b[2], a[3] + b[3], a[4] + b[4]


@inlined
def _times(a: Any, factor: Any) -> Any:
    return a[0] * factor, a[1] * factor, a[2] * factor, a[3] * factor, a[4] * factor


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
    """What `refine` needs for frames of one size."""

    width: int
    xs: np.ndarray
    trust_x: np.ndarray
    trust_y: np.ndarray
    ring: np.ndarray  # WINDOW rows of equations and one of zeros. In a row, each vector's TERMS lie together
    recent: np.ndarray  # one such row
    columns: np.ndarray  # (TERMS, LANES + stride + LANES): the sums down each pixel's window

    @classmethod
    def of(cls, height: int, width: int, stride: int) -> "Workspace":
        rows, xs = aligned_zeros(WINDOW + 2, TERMS * stride), aligned_zeros(stride)
        xs[:] = range(stride)
        trusts = _edge_trust(width, stride), _edge_trust(height, height)
        return cls(width, xs, *trusts, rows[1:], rows[0], aligned_zeros(TERMS, stride + 2 * LANES))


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
            fit = by_x * linear, by_y * linear, axx, ayy, by_xy * cross
            _store_terms(planes, (y + MARGIN_ROWS) * TERMS * stride + x, stride, fit)


@inlined
def _three_weights(shift: Any) -> Any:
    zero = splat(0)
    after = if_less(zero, shift, shift, zero)
    before = after - shift
    return before, splat(1) - (before + after), after


@inlined
def _add_pixel(fit: Any, planes: np.ndarray, at: int, weight: Any) -> Any:
    return _plus(fit, _times(_load_terms(planes, at, planes.shape[2]), weight))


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
def _moves(flow: np.ndarray, xs: np.ndarray, y: int, x: int) -> Any:
    """(dx, dy), where that leads, and (dx, dy) rounded as a position is, so that a still picture keeps a flow of 0."""
    _, height, stride = flow.shape
    dx, dy, from_x, from_y = load(flow, y * stride + x), load(flow, (height + y) * stride + x), load(xs, x), splat(y)
    to_x, to_y = from_x + dx, from_y + dy
    return dx, dy, to_x, to_y, to_x - from_x, to_y - from_y


@inlined
def _joint_fit(
    planes: np.ndarray, next_planes: np.ndarray, flow: np.ndarray, y: int, x: int, moves: Any, room: Workspace
) -> Any:
    """The change of (bx, by) and the mean quadratic, between here and where `moves` lead in the next frame."""
    (_, height, stride), (dx, dy, to_x, to_y, near_x, near_y) = flow.shape, moves
    zero, one, here = splat(0), splat(1), (y + MARGIN_ROWS) * TERMS * stride + x
    bx, by, axx, ayy, axy = _load_terms(planes, here, stride)
    is_nearby = all_less(dx * dx + dy * dy, one)
    if is_nearby and _EDGE <= y < height - _EDGE and 0 < x <= room.width - _EDGE - LANES:
        return _add_nearby((zero - bx, zero - by, axx, ayy, axy), next_planes, here, near_x, near_y, one)
    # A NaN counts as outside, so no flow can send a load out of the planes.
    inside = if_less(to_x, splat(room.width - 1), if_less(to_x, zero, zero, one), zero)
    inside = if_less(to_y, splat(height - 1), if_less(to_y, zero, zero, inside), zero)
    twice = splat(2) - inside  # outside, this frame's quadratic stands for both
    fit = zero - bx, zero - by, axx * twice, ayy * twice, axy * twice
    if is_nearby:
        fit = _add_nearby(fit, next_planes, here, near_x, near_y, inside)
    else:
        fit = _add_anywhere(fit, next_planes, here, flow, y, x, near_x, near_y, inside)
    return _times(fit, load(room.trust_x, x) * splat(room.trust_y[y]))


@inlined
def _equations(fit: Any, dx: Any, dy: Any) -> Any:
    axx, ayy, axy = fit[2], fit[3], fit[4]
    bx, by = axx * dx + (axy * dy - fit[0]), axy * dx + (ayy * dy - fit[1])
    return axx * axx + axy * axy, (axx + ayy) * axy, ayy * ayy + axy * axy, axx * bx + axy * by, axy * bx + ayy * by


@inlined
def _sum_down(equations: Any, x: int, slot: int, room: Workspace) -> None:
    """Put the sums over the WINDOW rows that end with `equations` in `columns`.

    Nothing is subtracted: a running sum in float32 would carry the rounding of a strong edge into the flat region
    below it. Instead rows come in blocks of WINDOW. `recent` sums this block so far, and the later slots of `ring`
    hold the previous block's sums from that slot to its end.
    """
    at, row = x * TERMS, len(room.recent)
    _store_terms(room.ring, slot * row + at, LANES, equations)
    so_far = _plus(equations, _load_terms(room.recent, at, LANES)) if slot else equations
    _store_terms(room.recent, at, LANES, so_far)
    earlier = _load_terms(room.ring, (slot + 1) * row + at, LANES)
    _store_terms(room.columns, LANES + x, room.columns.shape[1], _plus(so_far, earlier))


@inlined
def _add_equations(
    planes: np.ndarray, next_planes: np.ndarray, flow: np.ndarray, y: int, slot: int, room: Workspace
) -> None:
    stride = flow.shape[2]
    moves = _moves(flow, room.xs, y, 0)
    for x in range(0, stride, LANES):
        fit, dx, dy = _joint_fit(planes, next_planes, flow, y, x, moves, room), moves[0], moves[1]
        # The next vector's, early: the processor cannot look as far ahead as the loop is long.
        moves = _moves(flow, room.xs, y, min(x + LANES, stride - LANES))
        _sum_down(_equations(fit, dx, dy), x, slot, room)


@inlined
def _repeat_equations(slot: int, room: Workspace) -> None:
    before = (slot + WINDOW - 1) % WINDOW * len(room.recent)
    for x in range(0, len(room.xs), LANES):
        _sum_down(_load_terms(room.ring, before + x * TERMS, LANES), x, slot, room)


@inlined
def _end_block(ring: np.ndarray) -> None:
    row = ring.shape[1]
    for slot in range(WINDOW - 2, 0, -1):
        for at in range(slot * row, (slot + 1) * row, LANES):
            store(ring, at, load(ring, at) + load(ring, at + row))


@inlined
def _sum_across(columns: np.ndarray, at: int, before: Any) -> Any:
    """The sums of the WINDOW values that end just before `at`, and the groups that are the next vector's `before`."""
    three = load(columns, at - 3) + load(columns, at - 2) + load(columns, at - 1)
    four = three + load(columns, at - 4)
    # From its end, a window's first and third groups lie 8 apart, as do its second and fourth, 4 further back.
    odd = four + back_8(before[1], three)
    return four + back_8(before[0], four) + back_4(before[2], odd), (four, three, odd)


@inlined
def _edge(columns: np.ndarray, term: int) -> Any:
    """The groups of `_sum_across` where the first column is repeated."""
    one = load(columns, term * columns.shape[1])
    three = one + one + one
    return three + one, three, three + one + three


@inlined
def _solve_row(columns: np.ndarray, width: int, flow: np.ndarray, y: int) -> None:
    (_, height, stride), span = flow.shape, columns.shape[1]
    for term in range(TERMS):
        store(columns, term * span, splat(columns[term, LANES]))
        store(columns, term * span + LANES + width, splat(columns[term, LANES + width - 1]))
    xx, xy, yy, to_x, to_y = (
        _edge(columns, 0),
        _edge(columns, 1),
        _edge(columns, 2),
        _edge(columns, 3),
        _edge(columns, 4),
    )
    for x in range(-LANES, stride, LANES):  # the first turn only gathers groups
        at = LANES + x + _WINDOW_RADIUS + 1
        gxx, xx = _sum_across(columns, at, xx)
        gxy, xy = _sum_across(columns, at + span, xy)
        gyy, yy = _sum_across(columns, at + 2 * span, yy)
        hx, to_x = _sum_across(columns, at + 3 * span, to_x)
        hy, to_y = _sum_across(columns, at + 4 * span, to_y)
        if x >= 0:
            # Along a clean diagonal edge the determinant is all rounding error, which the second ridge outweighs.
            inverse = splat(1) / (gxx * gyy * splat(1 + _ROUNDING_RIDGE) - gxy * gxy + splat(_RIDGE))
            store(flow, y * stride + x, (gyy * hx - gxy * hy) * inverse)
            store(flow, (height + y) * stride + x, (gxx * hy - gxy * hx) * inverse)


@kernel
def refine(planes: np.ndarray, next_planes: np.ndarray, flow: np.ndarray, room: Workspace, sweeps: int) -> None:
    """Improve `flow` (2, H, stride) in place, from one frame's `planes` to the next frame's.

    The equations, their window sums and the solve run as one sweep, so only WINDOW rows of equations exist at
    a time and they stay in cache. A row of `flow` is overwritten only after its own equations were formed.
    """
    height = flow.shape[1]
    for _, step in np.ndindex(sweeps, height + WINDOW - 1):
        y, slot = step - _WINDOW_RADIUS, step % WINDOW
        if step == 0 or 0 < y < height:
            _add_equations(planes, next_planes, flow, max(y, 0), slot, room)
        else:  # past the top or the bottom
            _repeat_equations(slot, room)
        if slot == WINDOW - 1:
            _end_block(room.ring)
        if y >= _WINDOW_RADIUS:
            _solve_row(room.columns, room.width, flow, y - _WINDOW_RADIUS)
