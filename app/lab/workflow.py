"""A job's workflow: it sends out one ticket after another until the job's row says that it has ended.

Running workflows are replayed on this code after an upgrade, so a change to its steps needs `workflow.patched`.
"""

import contextlib
from dataclasses import dataclass
from datetime import timedelta

from temporalio import workflow
from temporalio.common import Priority, RetryPolicy
from temporalio.exceptions import ActivityError

from app.lab.temporal import ATTEMPT, ISSUE, WORKFLOW, Turn, queue_of

_LONGEST_JOB = timedelta(days=400)
_PROMPT_TURNS = 3
_MOST_TURNS = 200


@dataclass(frozen=True)
class Delivery:
    pool: str
    priority: int
    heartbeat_s: float


@workflow.defn(name=WORKFLOW, sandboxed=False)
class JobWorkflow:
    @workflow.run
    async def run(self, delivery: Delivery) -> None:
        """The job's row limits the attempts. `queue_timeout_s` limits the tickets that no machine claims."""
        info = workflow.info()
        for number in range(_MOST_TURNS):
            turn = Turn(info.workflow_id, f"{info.run_id}.{number}")
            if not await workflow.execute_activity(
                ISSUE,
                turn,
                result_type=bool,
                start_to_close_timeout=timedelta(seconds=10),
                retry_policy=RetryPolicy(maximum_interval=timedelta(seconds=2)),
            ):
                return
            if number >= _PROMPT_TURNS:
                await workflow.sleep(1)
            with contextlib.suppress(ActivityError):
                await workflow.execute_activity(
                    ATTEMPT,
                    turn,
                    task_queue=queue_of(delivery.pool),
                    priority=Priority(priority_key=delivery.priority),
                    start_to_close_timeout=_LONGEST_JOB,
                    heartbeat_timeout=timedelta(seconds=delivery.heartbeat_s),
                    retry_policy=RetryPolicy(maximum_attempts=1),
                )
        workflow.continue_as_new(delivery)
