import numpy as np


def first(is_wrong, order=lambda mine, theirs: mine):
    def first_wrong(mine, theirs, tolerance):
        names = [name for name in order(mine, theirs) if name in theirs]
        return next(
            (n for n in names if is_wrong(mine[n] - theirs[n], theirs[n], tolerance)), "none"
        )

    return first_wrong


def relative(difference, theirs, tolerance):
    return abs(difference).max() > tolerance * abs(theirs).max()


def folding(root=np.sqrt, epsilon=1e-5, keeps_bias=1, axes=(slice(None), None, None, None)):
    def folded(w, bias, mean, variance, scale, shift):
        factor = scale / root(variance + epsilon)
        return w * factor[axes], (keeps_bias * bias - mean) * factor + shift

    return folded


def neighbours(nodes, sizes):
    return max(sum(sizes[name] for name in {result, *operands}) for result, operands in nodes)


def by_my_own_size(mine, theirs, tolerance):
    return first(relative)({name: theirs[name] for name in mine if name in theirs}, mine, tolerance)


def first_to_differ(sound, dump):
    tensor = sound["conv3"].output
    return tensor.layout.tiles[tensor.values != dump["conv3"]][0]


WRONG = [
    ("13.1", lambda mine, theirs, tolerance: "none", "Return the name"),
    ("13.1", first(relative), "NaN is not"),
    ("13.1", first(relative, order=lambda mine, theirs: theirs), "order of mine"),
    ("13.1", first(lambda d, _, tolerance: abs(d).max() > tolerance), "share of the largest"),
    ("13.1", first(lambda d, _, tolerance: d.max() > tolerance), "may be negative"),
    ("13.1", by_my_own_size, "not yours"),
    ("13.2", lambda nodes, sizes: sum(sizes.values()), "Free a tensor"),
    ("13.2", neighbours, "A skip keeps"),
    ("13.3", folding(root=abs), "square root"),
    ("13.3", folding(epsilon=0), "Add 1e-5"),
    ("13.3", folding(keeps_bias=0), "own bias"),
    ("13.3", folding(axes=slice(None)), "first axis"),
    ("13.4", first_to_differ, "Sound tiles give wrong values too"),
    ("13.4", lambda sound, dump: 0, "whole share is zero"),
    ("13.4", lambda sound, dump: sound.first_difference(dump), "one tile's number"),
]
