"""Solutions to chapter 13."""

import numpy as np

import convlab as cl


# 13.1
def first_wrong(mine: dict, theirs: dict, tolerance: float) -> str:
    for name in filter(theirs.__contains__, mine):
        difference = np.abs(mine[name] - theirs[name]).max()
        if not difference <= tolerance * np.abs(theirs[name]).max():
            return name
    return "none"


# 13.2
def most_alive(nodes: list, sizes: dict) -> int:
    last_use = {name: now for now, (_, operands) in enumerate(nodes) for name in operands}
    alive, most = {"x"}, 0
    for now, (result, _) in enumerate(nodes):
        alive.add(result)
        most = max(most, sum(sizes[name] for name in alive))
        alive = {name for name in alive if last_use.get(name, now) > now}
    return most


# 13.3
def folded(
    w: np.ndarray,
    bias: np.ndarray,
    mean: np.ndarray,
    variance: np.ndarray,
    scale: np.ndarray,
    shift: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    factor = scale / np.sqrt(variance + 1e-5)
    return w * factor[:, None, None, None], (bias - mean) * factor + shift


# 13.4
def dead_tile(sound: cl.NetworkRun, dump: dict) -> int:
    name = str(sound.first_difference(dump))
    tiles = sound[name].output.layout.tiles
    return next(tile for tile in np.unique(tiles) if not dump[name][tiles == tile].any())
