"""Farneback's optical flow has two steps, which are compiled here: polynomial expansion, and refinement.

`expand` fits the image around each pixel by `c + bx*x + by*y + axx*x² + ayy*y² + axy*x*y`. A shift between two frames
shows as a change of (bx, by). `refine` solves for that shift by least squares over a window, whose normal equations are
`[[gxx, gxy], [gxy, gyy]] @ (dx, dy) = (hx, hy)`. The constants are those that make the result equal OpenCV's.

All arrays are float32, and their rows are padded to a `stride` that is a multiple of LANES. The helpers work on one
SIMD vector of LANES neighbouring pixels, whose first pixel is at (x, y), or at the flat `index` of an array.

- A frame's `planes` hold its fit. They are (MARGIN_ROWS + H + MARGIN_ROWS, TERMS, stride).
- `flow` is (2, H, stride), with the plane of dx before that of dy.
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

Vector = Any  # LANES float32 values, in a type that only Numba knows
Terms = Any  # a tuple of TERMS vectors

FIT_RADIUS = 5  # in pixels
_FIT_SIGMA = 1.2  # in pixels
WINDOW = 15  # the side of the window in pixels; `_sum_across` is written for exactly this size
TERMS = 5  # both the fit (bx, by, axx, ayy, axy) and the equations (gxx, gxy, gyy, hx, hy) have five
MARGIN_ROWS = 2  # spare rows above and below a fit, so that a load whose weight is zero stays inside the array

_WINDOW_RADIUS = WINDOW // 2
# This pulls the flow of regions without texture to zero. OpenCV adds 1e-3 to window means, and we keep window sums.
_RIDGE = 1e-3 * WINDOW**4
# Along a clean slanting edge, the determinant is nothing but rounding error. Adding this share of gxx * gyy outweighs
# that error.
_ROUNDING_RIDGE = 2**-21
# These are the weights of the pixels nearest to the image's edge, where the fit saw repeated pixels.
_EDGE_TRUST = (0.14, 0.14, 0.4472, 0.4472, 0.4472)
_EDGE_PIXELS = len(_EDGE_TRUST)


def _fit_constants() -> tuple[np.ndarray, np.ndarray]:
    """Return the filter taps that measure a pixel's moments, and the factors that turn the moments into its fit.

    The taps are (3, FIT_RADIUS + 1): a Gaussian times 1, x and x², from its centre outwards. The factors are the four
    entries of the inverse Gram matrix that the fit needs. They are halved, so that two frames' fits add up to their
    mean. The factor of axy is halved again, since that term appears twice in the matrix of the quadratic.
    """
    offsets = np.arange(-FIT_RADIUS, FIT_RADIUS + 1)
    gaussian = np.exp(-(offsets**2) / (2 * _FIT_SIGMA**2))
    gaussian /= gaussian.sum()
    taps = np.stack([gaussian, gaussian * offsets, gaussian * offsets**2])[:, FIT_RADIUS:]

    xs, ys = (grid.ravel() for grid in np.meshgrid(offsets, offsets))
    basis = np.stack([np.ones_like(xs), xs, ys, xs**2, ys**2, xs * ys])
    pixel_weights = np.outer(gaussian, gaussian).ravel()
    inverse = np.linalg.inv((basis * pixel_weights) @ basis.T)
    linear = inverse[1, 1] / 2
    constant = inverse[0, 3] / 2
    square = inverse[3, 3] / 2
    cross = inverse[5, 5] / 4
    return np.ascontiguousarray(taps, np.float32), np.array([linear, constant, square, cross], np.float32)


_MOMENT_TAPS, _FIT_FACTORS = _fit_constants()


def _edge_trust(length: int, padded_length: int) -> np.ndarray:
    """Return each position's weight in the window sums along one axis: low near both ends, and zero in the padding."""
    from_start = np.ones(length, np.float32)
    from_start[:_EDGE_PIXELS] = _EDGE_TRUST[:length]
    return np.pad(from_start * from_start[::-1], (0, padded_length - length))


class Area(NamedTuple):
    """An area is a rectangle of pixels. Its left edge is a multiple of LANES, and its right edge too unless it is W."""

    left: int
    top: int
    right: int
    bottom: int


class Workspace(NamedTuple):
    """A workspace holds the constants and the scratch rows that `refine` needs for frames of one size.

    In a row of equations, the TERMS vectors that belong to the same LANES pixels lie together.
    """

    width: int  # of the frames, without their padding
    xs: np.ndarray  # (stride,): the x of each column
    trust_x: np.ndarray  # (stride,): the weight of each column
    trust_y: np.ndarray  # (H,): the weight of each row
    ring: np.ndarray  # a ring buffer of WINDOW rows of equations, and then a row of zeros
    block_sum: np.ndarray  # one row of equations: the sum of those in the current block of WINDOW rows
    columns: np.ndarray  # (TERMS, LANES + stride + LANES): the sums of the equations down each pixel's window

    @classmethod
    def of(cls, height: int, width: int, stride: int) -> "Workspace":
        """Allocate the workspace for frames of this size."""
        xs = aligned_zeros(stride)
        xs[:] = range(stride)
        rows = aligned_zeros(WINDOW + 2, TERMS * stride)
        return cls(
            width=width,
            xs=xs,
            trust_x=_edge_trust(width, stride),
            trust_y=_edge_trust(height, height),
            ring=rows[1:],
            block_sum=rows[0],
            columns=aligned_zeros(TERMS, stride + 2 * LANES),
        )


@inlined
def _load_terms(array: np.ndarray, index: int, step: int) -> Terms:
    """Return the TERMS vectors that lie `step` apart from `index` on."""
    third_index = index + 2 * step
    return (
        load(array, index),
        load(array, index + step),
        load(array, third_index),
        load(array, third_index + step),
        load(array, third_index + 2 * step),
    )


@inlined
def _store_terms(array: np.ndarray, index: int, step: int, terms: Terms) -> None:
    for term in range(TERMS):
        store(array, index + term * step, terms[term])


@inlined
def _plus(a: Terms, b: Terms) -> Terms:
    return a[0] + b[0], a[1] + b[1], a[2] + b[2], a[3] + b[3], a[4] + b[4]


@inlined
def _times(a: Terms, factor: Vector) -> Terms:
    return a[0] * factor, a[1] * factor, a[2] * factor, a[3] * factor, a[4] * factor


@inlined
def _moments(values: np.ndarray, index: int, step: int) -> tuple[Vector, Vector, Vector]:
    """Return the Gaussian sums of `values` times 1, x and x², along the axis whose neighbours are `step` apart."""
    zeroth = load(values, index) * splat(_MOMENT_TAPS[0, 0])
    first = splat(0)
    second = splat(0)
    for distance in range(1, FIT_RADIUS + 1):
        before = load(values, index - distance * step)
        after = load(values, index + distance * step)
        zeroth = zeroth + (after + before) * splat(_MOMENT_TAPS[0, distance])
        first = first + (after - before) * splat(_MOMENT_TAPS[1, distance])
        second = second + (after + before) * splat(_MOMENT_TAPS[2, distance])
    return zeroth, first, second


@kernel
def expand(image: np.ndarray, planes: np.ndarray, column_moments: np.ndarray) -> None:
    """Fit a polynomial around every pixel of `image`, and write the fit to `planes`.

    `image` has a border of FIT_RADIUS rows and LANES columns. `column_moments` is scratch space for three of its rows.
    """
    stride = planes.shape[2]
    row_length = image.shape[1]
    linear = splat(_FIT_FACTORS[0])
    constant = splat(_FIT_FACTORS[1])
    square = splat(_FIT_FACTORS[2])
    cross = splat(_FIT_FACTORS[3])
    for y in range(len(planes) - 2 * MARGIN_ROWS):
        # The moments are separable, so they are taken first down the columns and then along the row.
        for x in range(0, row_length, LANES):
            zeroth, first, second = _moments(image, (y + FIT_RADIUS) * row_length + x, row_length)
            store(column_moments, x, zeroth)
            store(column_moments, row_length + x, first)
            store(column_moments, 2 * row_length + x, second)
        for x in range(0, stride, LANES):
            mean, moment_x, moment_xx = _moments(column_moments, LANES + x, 1)
            moment_y, moment_xy, _ = _moments(column_moments, row_length + LANES + x, 1)
            moment_yy, _, _ = _moments(column_moments, 2 * row_length + LANES + x, 1)
            axx = mean * constant + moment_xx * square
            ayy = mean * constant + moment_yy * square
            bx = moment_x * linear
            by = moment_y * linear
            axy = moment_xy * cross
            _store_terms(planes, (y + MARGIN_ROWS) * TERMS * stride + x, stride, (bx, by, axx, ayy, axy))


@inlined
def _interpolation_weights(shift: Vector) -> tuple[Vector, Vector, Vector]:
    """Return the weights of the pixels at -1, 0 and 1 that interpolate linearly at a `shift` between -1 and 1."""
    zero = splat(0)
    after = if_less(zero, shift, shift, zero)
    before = after - shift
    return before, splat(1) - (before + after), after


@inlined
def _add_pixel(fit: Terms, planes: np.ndarray, index: int, weight: Vector) -> Terms:
    """Return `fit` plus `weight` times the fit that `planes` have at `index`."""
    return _plus(fit, _times(_load_terms(planes, index, planes.shape[2]), weight))


@inlined
def _add_row(fit: Terms, planes: np.ndarray, index: int, weights_across: Any, row_weight: Vector) -> Terms:
    """Return `fit` plus the weighted fits that `planes` have at `index` and to either side of it."""
    fit = _add_pixel(fit, planes, index - 1, weights_across[0] * row_weight)
    fit = _add_pixel(fit, planes, index, weights_across[1] * row_weight)
    return _add_pixel(fit, planes, index + 1, weights_across[2] * row_weight)


@inlined
def _add_nearby(fit: Terms, planes: np.ndarray, index: int, dx: Vector, dy: Vector, weight: Vector) -> Terms:
    """Return `fit` plus `weight` times the bilinear sample of `planes` at (dx, dy) from `index`.

    The shift is at most a pixel. So every lane reads the 3×3 pixels around its own, and none needs a gather.
    """
    weights_across = _interpolation_weights(dx)
    weights_down = _interpolation_weights(dy)
    row_step = TERMS * planes.shape[2]
    fit = _add_row(fit, planes, index - row_step, weights_across, weights_down[0] * weight)
    fit = _add_row(fit, planes, index, weights_across, weights_down[1] * weight)
    return _add_row(fit, planes, index + row_step, weights_across, weights_down[2] * weight)


@inlined
def _add_anywhere(
    fit: Terms,
    planes: np.ndarray,
    index: int,
    flow: np.ndarray,
    y: int,
    x: int,
    dx: Vector,
    dy: Vector,
    waiting: Vector,
) -> Terms:
    """Return `fit` plus the bilinear sample of `planes` at any (dx, dy) from `index`, where `waiting` is 1.

    Each pass of the loop takes the flow of the first waiting lane, rounded to whole pixels. It samples for every lane
    whose own flow is within a pixel of that. Flow is smooth, so one pass is usually enough for all the lanes.
    """
    zero = splat(0)
    one = splat(1)
    while True:
        lane = first_less(zero, waiting)
        if lane == LANES:
            return fit
        jump_x = np.rint(flow[0, y, x + lane])
        jump_y = np.rint(flow[1, y, x + lane])
        rest_x = dx - splat(jump_x)
        rest_y = dy - splat(jump_y)
        served = if_less(rest_y * rest_y, one, waiting, zero)
        served = if_less(rest_x * rest_x, one, served, zero)
        landing_index = index + int(jump_y) * TERMS * planes.shape[2] + int(jump_x)
        fit = _add_nearby(fit, planes, landing_index, rest_x, rest_y, served)
        waiting = waiting - served


@inlined
def _moves(flow: np.ndarray, xs: np.ndarray, y: int, x: int) -> Any:
    """Return three pairs of vectors in one tuple: the flow, the position to which it leads, and the rounded flow.

    The rounded flow has only the precision of that position, so that a still picture keeps a flow of exactly zero.
    """
    _, height, stride = flow.shape
    dx = load(flow, y * stride + x)
    dy = load(flow, (height + y) * stride + x)
    from_x = load(xs, x)
    from_y = splat(y)
    to_x = from_x + dx
    to_y = from_y + dy
    return dx, dy, to_x, to_y, to_x - from_x, to_y - from_y


@inlined
def _zero_outside(weight: Vector, position: Vector, end: int) -> Vector:
    """Return `weight` in the lanes where `0 <= position < end`, and zero in the others, and where it is NaN."""
    zero = splat(0)
    return if_less(position, splat(end), if_less(position, zero, zero, weight), zero)


@inlined
def _joint_fit(
    planes: np.ndarray, next_planes: np.ndarray, flow: np.ndarray, y: int, x: int, moves: Any, workspace: Workspace
) -> Terms:
    """Return the change of (bx, by) and the mean of (axx, ayy, axy), from here to where the `moves` lead."""
    _, height, stride = flow.shape
    dx, dy, to_x, to_y, rounded_dx, rounded_dy = moves
    zero = splat(0)
    one = splat(1)
    index = (y + MARGIN_ROWS) * TERMS * stride + x
    bx, by, axx, ayy, axy = _load_terms(planes, index, stride)
    is_nearby = all_less(dx * dx + dy * dy, one)
    if is_nearby and _EDGE_PIXELS <= y < height - _EDGE_PIXELS and 0 < x <= workspace.width - _EDGE_PIXELS - LANES:
        # Most vectors move little and lie far from the edges, so they need no checks and no weights.
        fit = zero - bx, zero - by, axx, ayy, axy
        return _add_nearby(fit, next_planes, index, rounded_dx, rounded_dy, one)

    # A NaN counts as outside, so no flow can send a load out of the planes.
    inside = _zero_outside(one, to_x, workspace.width - 1)
    inside = _zero_outside(inside, to_y, height - 1)
    own_weight = splat(2) - inside  # where the flow leads outside, this frame's quadratic terms count twice
    fit = zero - bx, zero - by, axx * own_weight, ayy * own_weight, axy * own_weight
    if is_nearby:
        fit = _add_nearby(fit, next_planes, index, rounded_dx, rounded_dy, inside)
    else:
        fit = _add_anywhere(fit, next_planes, index, flow, y, x, rounded_dx, rounded_dy, inside)
    return _times(fit, load(workspace.trust_x, x) * splat(workspace.trust_y[y]))


@inlined
def _equations(joint_fit: Terms, dx: Vector, dy: Vector) -> Terms:
    """Return each pixel's own share of the normal equations, given the flow at which its `joint_fit` was taken."""
    change_of_bx, change_of_by, axx, ayy, axy = joint_fit
    # The true flow solves [[axx, axy], [axy, ayy]] @ flow = (bx, by).
    bx = axx * dx + (axy * dy - change_of_bx)
    by = axy * dx + (ayy * dy - change_of_by)
    gxx = axx * axx + axy * axy
    gxy = (axx + ayy) * axy
    gyy = ayy * ayy + axy * axy
    hx = axx * bx + axy * by
    hy = axy * bx + ayy * by
    return gxx, gxy, gyy, hx, hy


@inlined
def _sum_down(equations: Terms, x: int, slot: int, workspace: Workspace) -> None:
    """Put `equations` in a `slot` of the ring, and write the sum of the last WINDOW rows to `workspace.columns`.

    Nothing is subtracted, since a running sum in float32 would carry the rounding of a strong edge into the flat region
    below it. Instead, rows come in blocks of WINDOW. A window is the current block so far, plus the end of the previous
    block, whose sum `_end_block` has left in the next slot.
    """
    index = x * TERMS
    row_length = len(workspace.block_sum)
    _store_terms(workspace.ring, slot * row_length + index, LANES, equations)
    this_block = _plus(equations, _load_terms(workspace.block_sum, index, LANES)) if slot else equations
    _store_terms(workspace.block_sum, index, LANES, this_block)
    end_of_last_block = _load_terms(workspace.ring, (slot + 1) * row_length + index, LANES)
    _store_terms(workspace.columns, LANES + x, workspace.columns.shape[1], _plus(this_block, end_of_last_block))


@inlined
def _add_equations(
    planes: np.ndarray, next_planes: np.ndarray, flow: np.ndarray, y: int, slot: int, area: Area, workspace: Workspace
) -> None:
    """Form the equations of row `y`, and move the window down to end with them."""
    stride = flow.shape[2]
    moves = _moves(flow, workspace.xs, y, area.left)
    for x in range(area.left, area.right, LANES):
        joint_fit = _joint_fit(planes, next_planes, flow, y, x, moves, workspace)
        dx, dy = moves[0], moves[1]
        # The next vector's moves are computed early, since this loop is too long for the processor to look ahead.
        moves = _moves(flow, workspace.xs, y, min(x + LANES, stride - LANES))
        _sum_down(_equations(joint_fit, dx, dy), x, slot, workspace)


@inlined
def _repeat_equations(slot: int, area: Area, workspace: Workspace) -> None:
    """Move the window down by a copy of its last row, which is done beyond the top and the bottom of the area."""
    previous_slot = (slot + WINDOW - 1) % WINDOW
    previous_start = previous_slot * len(workspace.block_sum)
    for x in range(area.left, area.right, LANES):
        _sum_down(_load_terms(workspace.ring, previous_start + x * TERMS, LANES), x, slot, workspace)


@inlined
def _end_block(ring: np.ndarray, area: Area) -> None:
    """Replace each row of a full `ring`, except the first, by the sum from that row to the end of the block."""
    row_length = ring.shape[1]
    for slot in range(WINDOW - 2, 0, -1):
        for x in range(area.left, area.right, LANES):
            index = slot * row_length + x * TERMS
            sums = _plus(_load_terms(ring, index, LANES), _load_terms(ring, index + row_length, LANES))
            _store_terms(ring, index, LANES, sums)


@inlined
def _sum_across(columns: np.ndarray, index: int, previous_groups: Any) -> Any:
    """Return the sums of the WINDOW values that end just before `index`, and the groups that the next vector needs.

    Counting back from its end, a window is made of groups of 4, 4, 4 and 3 values. Neighbouring windows share their
    groups, so those further back are shifted in from `previous_groups`, which the vector to the left returned.
    """
    previous_fours, previous_threes, previous_pairs = previous_groups
    threes = load(columns, index - 3) + load(columns, index - 2) + load(columns, index - 1)
    fours = threes + load(columns, index - 4)
    # The first and third groups lie 8 apart. So do the second and fourth, which make a pair 4 further back.
    pairs = fours + back_8(previous_threes, threes)
    sums = fours + back_8(previous_fours, fours) + back_4(previous_pairs, pairs)
    return sums, (fours, threes, pairs)


@inlined
def _groups_before_row(columns: np.ndarray, term: int, area: Area) -> Any:
    """Return the groups with which `_sum_across` starts a row, as if its first value were repeated to the left."""
    ones = load(columns, term * columns.shape[1] + area.left)
    threes = ones + ones + ones
    fours = threes + ones
    return fours, threes, fours + threes


@inlined
def _solve_row(columns: np.ndarray, area: Area, flow: np.ndarray, y: int) -> None:
    """Sum the `columns` across each pixel's window, solve those equations, and write row `y` of `flow`."""
    _, height, stride = flow.shape
    row_length = columns.shape[1]
    for term in range(TERMS):  # the outermost columns are repeated beyond the area
        store(columns, term * row_length + area.left, splat(columns[term, LANES + area.left]))
        store(columns, term * row_length + LANES + area.right, splat(columns[term, LANES + area.right - 1]))
    gxx_groups = _groups_before_row(columns, 0, area)
    gxy_groups = _groups_before_row(columns, 1, area)
    gyy_groups = _groups_before_row(columns, 2, area)
    hx_groups = _groups_before_row(columns, 3, area)
    hy_groups = _groups_before_row(columns, 4, area)
    for x in range(area.left - LANES, area.right, LANES):  # the first pass only collects groups
        window_end = LANES + x + _WINDOW_RADIUS + 1
        gxx, gxx_groups = _sum_across(columns, window_end, gxx_groups)
        gxy, gxy_groups = _sum_across(columns, window_end + row_length, gxy_groups)
        gyy, gyy_groups = _sum_across(columns, window_end + 2 * row_length, gyy_groups)
        hx, hx_groups = _sum_across(columns, window_end + 3 * row_length, hx_groups)
        hy, hy_groups = _sum_across(columns, window_end + 4 * row_length, hy_groups)
        if x >= area.left:
            determinant = gxx * gyy * splat(1 + _ROUNDING_RIDGE) - gxy * gxy + splat(_RIDGE)
            reciprocal = splat(1) / determinant
            store(flow, y * stride + x, (gyy * hx - gxy * hy) * reciprocal)
            store(flow, (height + y) * stride + x, (gxx * hy - gxy * hx) * reciprocal)


@kernel
def refine(
    planes: np.ndarray, next_planes: np.ndarray, flow: np.ndarray, area: Area, workspace: Workspace, sweeps: int
) -> None:
    """Improve in place an `area` of the `flow` from the frame whose fit is `planes` to that whose fit is `next_planes`.

    Each of the `sweeps` forms, sums and solves the equations in one pass down the area. So only WINDOW rows of
    equations exist at a time, and they stay in cache. A row of `flow` is overwritten only after its own equations
    were formed.
    """
    for _, step in np.ndindex(sweeps, area.bottom - area.top + WINDOW - 1):
        y = area.top + step - _WINDOW_RADIUS  # the window's last row, which starts above the area and ends below it
        slot = step % WINDOW
        if step == 0 or area.top < y < area.bottom:
            _add_equations(planes, next_planes, flow, max(y, area.top), slot, area, workspace)
        else:
            _repeat_equations(slot, area, workspace)
        if slot == WINDOW - 1:
            _end_block(workspace.ring, area)
        if y >= area.top + _WINDOW_RADIUS:
            _solve_row(workspace.columns, area, flow, y - _WINDOW_RADIUS)
