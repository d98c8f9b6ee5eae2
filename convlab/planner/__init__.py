"""Choose how a convolution is rewritten, computed and split over tiles, from shapes alone.

Start at `planning.py`. A `request/` goes to `search/`, which combines `rewriting/`, `methods/` and
a `schedule/`, and prices each choice with `cost/`. The best becomes the `Plan` of `plan.py`.
"""

from convlab.planner.multi import MultiPlan
from convlab.planner.plan import Plan
from convlab.planner.planning import best_plan, make_request
from convlab.planner.request.options import GivenOptions, read_options
from convlab.planner.request.request import Request
from convlab.planner.rewriting.rewrites import FIELD, Effort
from convlab.planner.rewriting.rewritten import INPUT, WEIGHTS
from convlab.planner.schedule.steps import PHASES, Step
from convlab.planner.target import Target, as_target
