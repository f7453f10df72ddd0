"""The compiled loops of the search for text, which every frame of every output goes through.

Values are cut back to bytes at each step, so that the processor handles many pixels at once.
"""

import numpy as np

from sonosweep.core.arrays import Bytes, Ints, Singles
from sonosweep.core.kernels import kernel

CELL_PX = 4
_STEEPEST = 63  # grey levels: the steps of a cell's rows then add up in a byte
_WORD = 9  # cells across; a word is two cells high
_TALL = 7  # cells: more than a line of small letters
_FLAT = 0.2  # grey levels: a smaller mean step is that of black fluid, and says nothing of speckle
_ONE_CELL = np.float32(4)  # the most that a cell counts for, so that a lone line makes no word


@kernel
def tone(levels: Bytes) -> None:
    """Stretch 0 to 16 over 0 to 40, in place: readers turn colour into 0, which must stand out."""
    for at in range(len(levels)):
        dark = np.uint16(np.uint16(5 * levels[at] + 1) >> 1)
        levels[at] = min(dark, np.uint16(np.uint16(230 * levels[at] + 6683) >> 8))


@kernel
def mean_frame(frames: Bytes, numbers: Ints, top: int, left: int, mean: Bytes) -> None:
    """Fill `mean` with that of up to 256 frames, in a window of its size."""
    total, share = np.empty(mean.shape[1], np.uint16), np.float32(1 / len(numbers))
    for row in range(len(mean)):
        total[:] = 0
        for number in numbers:
            line = frames[number, top + row, left:]
            for col in range(len(total)):
                total[col] += line[col]
        for col in range(len(total)):
            mean[row, col] = np.int32(np.rint(np.float32(total[col]) * share))


@kernel
def may_reach(least: float, picture: Bytes, shown: Bytes, noise: float, sizes: int) -> bool:
    """False if no shown cell's `lettering` can be over `least`, in so many ever halved sizes.

    This clears nearly every frame in one call. It leaves out the median round each cell, which
    could only raise the usual level.
    """
    cells = 0
    for _ in range(sizes):
        sides, level = cell_steps(picture)
        usual = usual_level(level, np.zeros(level.shape, np.float32), shown)
        scores, seen = lettering(sides, usual, noise).ravel(), shown.ravel()
        for at in range(len(scores)):
            cells += (scores[at] > least) & (seen[at] > 127)
        picture, shown = halved(picture), halved(shown)
    return cells > 0


@kernel
def halved(picture: Bytes) -> Bytes:
    """The means of blocks of 2 x 2 pixels."""
    half = np.zeros((picture.shape[0] // 2, picture.shape[1] // 2), np.uint8)
    for row in range(half.shape[0]):
        upper, lower = picture[2 * row], picture[2 * row + 1]
        for col in range(half.shape[1]):
            total = upper[2 * col] + upper[2 * col + 1] + lower[2 * col] + lower[2 * col + 1]
            half[row, col] = np.uint16(total + 2) >> 2
    return half


@kernel
def sharp_steps(picture: Bytes, joined_rows: int) -> Bytes:
    """How sharply the picture rises, and falls, from each column to the next: (2, rows, cols).

    Each is the step in a mean of five rows, less the steps on either side of it, so that a smooth
    slope gives 0. Up to four rows of them are added up.
    """
    rows, cols = picture.shape
    steps = np.zeros((2, rows // joined_rows, cols), np.uint8)
    mean = np.empty(cols + 3, np.uint8)
    for row in range(steps.shape[1] * joined_rows):
        one, two = picture[_mirrored(row - 2, rows)], picture[_mirrored(row - 1, rows)]
        four, five = picture[_mirrored(row + 1, rows)], picture[_mirrored(row + 2, rows)]
        for col in range(cols):
            total = np.uint16(one[col] + two[col] + picture[row, col] + four[col] + five[col] + 2)
            mean[col + 1] = total // np.uint16(5)
        mean[0], mean[-2], mean[-1] = mean[1], mean[-3], mean[-3]
        rises, falls = steps[0, row // joined_rows], steps[1, row // joined_rows]
        for col in range(cols):
            first, second, third, fourth = mean[col], mean[col + 1], mean[col + 2], mean[col + 3]
            rises[col] += _sharpness(_above(third, second), _above(fourth, first))
            falls[col] += _sharpness(_above(second, third), _above(first, fourth))
    return steps


@kernel
def cell_steps(picture: Bytes) -> tuple[Singles, Singles]:
    """Each cell's mean rise and fall, (2, down, across), and their level in the word round it."""
    steps = sharp_steps(picture, CELL_PX)
    down, across = steps.shape[1], steps.shape[2] // CELL_PX
    sides = np.empty((3, down, across), np.float32)
    for row in range(down):
        for side in range(2):
            joined = steps[side, row]
            for col in range(across):
                at = CELL_PX * col
                total = np.int32(joined[at] + joined[at + 1] + joined[at + 2] + joined[at + 3])
                sides[side, row, col] = np.float32(total) * np.float32(1 / CELL_PX**2)
        for col in range(across):
            sides[2, row, col] = (sides[0, row, col] + sides[1, row, col]) * np.float32(0.5)
    return sides[:2], _word_means(sides[2])


@kernel
def usual_level(level: Singles, around: Singles, shown: Bytes) -> Singles:
    """The level near each cell, given the median `around` it, without thin bands such as text."""
    # A patch of speckle in the dark stands out from the median too, but it is tall.
    tall = _least_in_column(_least_in_column(level, np.float32(1)), np.float32(-1))
    most = np.float32(2 * ranked_level(level, shown, 0.6) + 1)
    usual, median = tall.ravel(), around.ravel()
    for at in range(len(usual)):
        usual[at] = min(max(median[at], usual[at]), most)
    return tall


@kernel
def ranked_level(level: Singles, shown: Bytes, share: float) -> float:
    """The level that a `share` of the shown cells with speckle are below, by bisection."""
    levels, seen = level.ravel(), shown.ravel()
    low, step, speckled = np.float32(_FLAT), np.float32(_STEEPEST + 1), 0
    for halving in range(16):
        tried, above = low + step if halving else low, np.int32(0)
        for at in range(len(levels)):
            above = np.int32(above + ((levels[at] >= tried) & (seen[at] > 127)))
        speckled = speckled if halving else int(above)
        if above > 0 and above >= (1 - share) * speckled:
            low = tried
        step *= np.float32(0.5)
    return float(low) if speckled else 0.0


@kernel
def lettering(sides: Singles, usual: Singles, noise: float) -> Singles:
    """For each cell, how much more the word round it both rises and falls than is `usual`."""
    ratios = np.empty(sides.shape, np.float32)
    rises, falls, scale = sides[0].ravel(), sides[1].ravel(), usual.ravel()
    rising, falling = ratios[0].ravel(), ratios[1].ravel()
    for at in range(len(scale)):
        weight = np.float32(1) / (scale[at] + np.float32(noise))
        rising[at] = min(rises[at] * weight, _ONE_CELL)
        falling[at] = min(falls[at] * weight, _ONE_CELL)
    both = _word_means(ratios[0])
    rising, falling = both.ravel(), _word_means(ratios[1]).ravel()
    for at in range(len(rising)):
        rising[at] = min(rising[at], falling[at])
    return both


@kernel
def _least_in_column(cells: Singles, sign: np.float32) -> Singles:
    """Of the `_TALL` cells round each. With a `sign` of -1, the greatest."""
    down, across = cells.shape
    least = np.empty((down, across), np.float32)
    for row in range(down):
        for col in range(across):
            value = sign * cells[row, col]
            for other in range(_TALL):
                value = min(value, sign * cells[_mirrored(row + other - _TALL // 2, down), col])
            least[row, col] = sign * value
    return least


@kernel
def _word_means(cells: Singles) -> Singles:
    down, across = cells.shape
    means, half = np.empty((down, across), np.float32), _WORD // 2
    pairs = np.zeros((down, across + 2 * half), np.float32)
    for row in range(down):
        above = abs(row - 1)
        for col in range(across):
            pairs[row, col + half] = cells[above, col] + cells[row, col]
        for beyond in range(1, half + 1):
            pairs[row, half - beyond] = pairs[row, half + beyond]
            pairs[row, across - 1 + half + beyond] = pairs[row, across - 1 + half - beyond]
    for row in range(down):
        for col in range(across):
            total = np.float32(0)
            for along in range(_WORD):
                total += pairs[row, col + along]
            means[row, col] = total * np.float32(0.5 / _WORD)
    return means


@kernel
def _sharpness(step: np.uint8, with_neighbours: np.uint8) -> np.uint8:
    return min(_above(step, _above(with_neighbours, step)), np.uint8(_STEEPEST))


@kernel
def _above(level: np.uint8, other: np.uint8) -> np.uint8:
    return np.uint8(max(level, other) - other)


@kernel
def _mirrored(index: int, count: int) -> int:
    return max(count - 1 - abs(count - 1 - abs(index)), 0)
