"""From the reader's layer or plan to a job that a widget can plan again and again."""

from typing import Any

from convlab.conv.params import ConvParams
from convlab.errors import ConvLabError
from convlab.planner.constraints import Constraints
from convlab.planner.job import Job
from convlab.planner.plan import Plan
from convlab.planner.planning import best_plan, make_job
from convlab.planner.target import Target
from convlab.simulator.run import Run

Given = ConvParams | Plan | Run | None
GivenTarget = Target | str | None


def without_data(given: Given) -> ConvParams | Plan | None:
    """A run stands for its plan."""
    return given.plan if isinstance(given, Run) else given


def free_job(given: Given, target: GivenTarget, example: ConvParams, tiles: int) -> Job:
    """A plan brings its operation, options and target, but not its constraints.

    With nothing given, the job is `example` on a few `tiles`.
    """
    given = without_data(given)
    if isinstance(given, Plan):
        options = given.job.options.model_copy(update={"plan_constraints": Constraints()})
        job = make_job(given.params, target or given.target, options, given.operation)
    elif given is None:
        job = make_job(example, target or Target.named("mk2", tiles=tiles), None, "forward")
    else:
        job = make_job(given, target or "mk2", None, "forward")
    if job.problem.is_empty:
        raise ConvLabError(
            "this layer multiplies nothing, so there is nothing to plan; give every size at least 1"
        )
    return job


def with_keywords(job: Job, params: ConvParams | None = None, **keywords: Any) -> Job:
    """The job with more of `convlab.plan`'s keywords, and perhaps another layer."""
    return make_job(params or job.params, job.target, job.options, job.operation, **keywords)


def planned(job: Job, **keywords: Any) -> Plan:
    return best_plan(with_keywords(job, **keywords))


def dim_names(rank: int) -> list[str]:
    named = {2: ["rows", "columns"], 3: ["planes", "rows", "columns"]}
    return named.get(rank) or [f"axis {dim}" for dim in range(rank)]
