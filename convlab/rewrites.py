"""The rewrites that `convlab.rewrite` applies: the public names, as `convlab.rewrites`."""

from convlab.planner.rewriting.rewrites import (
    CombineGroups,
    DilatePostConv,
    ExpandDims,
    ExtraFieldDims,
    FlattenDims,
    OutChanFlattenDims,
    SwapOperands,
)
