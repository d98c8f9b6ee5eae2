"""Run a plan tile by tile, and count what every tile does.

Start at `plain.py`, the whole machine in one file. `run.py` is the way in to the fast one, and
`comparison.py` checks a run against the reference.
"""

from convlab.simulator.layouts.layout import Layout, Tiled
from convlab.simulator.layouts.tiling import Tiling
from convlab.simulator.multi import MultiRun
from convlab.simulator.run import MatmulRun, Run, simulate
from convlab.simulator.trace import Trace
from convlab.simulator.training import TrainingStep
