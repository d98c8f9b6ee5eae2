"""The mistakes that have names, and what to look for in the code when one is found."""

from typing import NamedTuple

ADVICE = {
    "padding-side": (
        "Check which end gets which padding: SAME puts an odd zero at the upper end, and only "
        "the lower padding moves the first window."
    ),
    "same-ignores-dilation": (
        "Work SAME padding out from the dilated span, (k - 1) * dilation + 1, and not from k."
    ),
    "same-not-clamped": (
        "Look for a missing max(total, 0) where SAME padding is worked out: it goes negative "
        "when the stride is larger than the kernel."
    ),
    "pad-list-order": (
        "Check how the flat list of pads is unpacked: ONNX lists every lower pad and then every "
        "upper one, while PyTorch's pad lists pairs, last axis first."
    ),
    "axes-swapped": "Look for a (height, width) setting that is read as (width, height).",
    "output-padding-as-zeros": (
        "A transposed layer's output_padding crops less from the upper end, so compute those "
        "elements like any other instead of appending zeros."
    ),
    "kernel-flip": (
        "Check which way the taps are indexed: a forward layer does not reverse them, while a "
        "transposed layer and the input gradient do."
    ),
    "group-weight-layout": (
        "Check each reshape and offset that splits channels into groups: weights are (groups, "
        "out, in, *kernel), and the channels of a group lie next to each other."
    ),
    "transform-order": (
        "Apply the steps in order: truncate, dilate, pad and flip each operand, then truncate, "
        "stride and pad the output; negative padding crops after dilation."
    ),
    "border-overread": (
        "Look for a bounds check that is missing, or is made on the flat offset instead of on "
        "each axis, so that a read runs on into the next row."
    ),
    "padding-value": (
        "Check what a read outside the input returns: look for a buffer that is not cleared, a "
        "clamped or wrapped index, or a zero point."
    ),
    "narrow-accumulator": (
        "Check the type of the running sum and of each stored partial result, or declare the "
        "narrower type with Precision if it is meant."
    ),
    "empty-extent": (
        "Look for an early return or a division by a size: a sum of no terms is zero, and the "
        "result keeps its usual shape."
    ),
    "tile-remainder": (
        "Look for a loop over size // block whose last, partial block is missing or badly masked."
    ),
    "split-reduction": (
        "Check how the slices of the sum are combined: each must be added exactly once, with "
        "+= and not =, and the bias only once in all."
    ),
    "output-size-rule": (
        "Check the output size: it is (padded input - dilated kernel) // stride + 1, rounded "
        "down, and an input gradient is as large as the input."
    ),
    "halo-seam": (
        "Check the overlap between blocks: each needs (k - 1) * dilation elements of its "
        "neighbours, and results that overlap must be added."
    ),
}


class Explanation(NamedTuple):
    """A named mistake and the evidence for it.

    `reproduced` means that a convolution made wrong in this way gave the kernel's own output on
    fresh data. Otherwise the name is inferred, and is less sure.
    """

    name: str
    evidence: str
    reproduced: bool = False

    @property
    def advice(self) -> str:
        return ADVICE[self.name]

    def __str__(self) -> str:
        certainty = "reproduced on fresh data" if self.reproduced else "inferred, so less sure"
        return f"{self.name} ({certainty}): {self.evidence}. {self.advice}"
