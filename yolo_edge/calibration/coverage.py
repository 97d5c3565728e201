"""Choose the few frames that tell a calibration as much as all of them would."""

from collections import Counter
from collections.abc import Collection, Sequence

import numpy as np
from numpy.typing import NDArray

ENOUGH_TO_FIT = 32  # docs/int8.md has the evidence


def covering(classes: Sequence[Collection[int]], distances: NDArray[np.float64]) -> list[int]:
    """From each frame's classes and how unlike each pair looks. No class is left out.

    A frame gains by classes that few chosen frames show, and by looking unlike them all.
    """
    shown: Counter[int] = Counter()
    chosen: list[int] = []
    left, every = list(range(len(classes))), set().union(*classes)
    while left and (len(chosen) < ENOUGH_TO_FIT or len(shown) < len(every)):
        if len(chosen) >= ENOUGH_TO_FIT:
            gains = np.array([len(set(classes[index]) - set(shown)) for index in left], float)
        else:
            apart = distances[np.ix_(left, chosen)].min(1, initial=distances.max())
            novelty = [sum(0.5 ** shown[class_id] for class_id in classes[n]) for n in left]
            has_objects = np.array([bool(classes[index]) for index in left])
            gains = novelty + apart / max(apart.max(), 1e-6) * (1 + has_objects) / 2
        chosen.append(left.pop(int(gains.argmax())))
        shown.update(classes[chosen[-1]])
    return chosen
