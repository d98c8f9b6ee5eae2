"""What a convolution is: parameters, geometry, number formats and the reference.

Start at `plain.py`, which computes one in the simplest way, and then `params.py` and `geometry.py`.
`reference.py` is the way in to the quick one, in `fast/`.
"""

import lazy_loader

from convlab.conv.formats import BYTES, FORMATS, Format, tensor_type, type_name
from convlab.conv.frameworks import convolution, matmul, transposed_convolution
from convlab.conv.geometry import Axis, Line
from convlab.conv.operations import OPERATIONS, TENSORS, Array, check_params, checked, shapes
from convlab.conv.params import FIELD_NAMES, ConvParams, Shape
from convlab.conv.quantization import RANGES, Quantization, Scales, by_channel
from convlab.conv.transforms import AxisSettings, Pair

__getattr__, _, _ = lazy_loader.attach(__name__, ["reference"])  # for `convlab.reference`
