"""The ways in which a tile can multiply. To add one, subclass `Method` and list it here."""

from convlab.planner.methods.with_units import AMP, SLIC
from convlab.planner.methods.without_units import HMAC, VMAC, OuterProduct

METHODS = {method.name: method for method in (AMP(), HMAC(), OuterProduct(), SLIC(), VMAC())}
