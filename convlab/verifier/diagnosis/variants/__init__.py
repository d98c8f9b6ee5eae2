"""Convolutions that are wrong in known ways, to compare a kernel with. Start at `rewiring.py`."""

from convlab.verifier.diagnosis.variants.arithmetic import ARITHMETIC_VARIANTS
from convlab.verifier.diagnosis.variants.omissions import OMISSIONS
from convlab.verifier.diagnosis.variants.settings import SETTING_VARIANTS
from convlab.verifier.diagnosis.variants.tensors import TENSOR_VARIANTS

VARIANTS = SETTING_VARIANTS + TENSOR_VARIANTS + ARITHMETIC_VARIANTS + OMISSIONS
