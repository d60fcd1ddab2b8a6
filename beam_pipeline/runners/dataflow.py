"""A job on Dataflow: its state, its messages, and cancelling it."""

import shlex
import time
from typing import Any

from apache_beam.runners.runner import PipelineState

from beam_pipeline.errors import RunnerError
from beam_pipeline.pipeline.failures import RERUN_HINT, one_sentence, wrapped_in
from beam_pipeline.runners.job import Cancelled, Ending, Failed, Report, Succeeded

# The error that explains a failure can come half a minute after the state.
MAX_WAIT_FOR_A_REASON_SECONDS = 50.0
_MAX_PAGES_PER_POLL = 100
_CONSOLE = "https://console.cloud.google.com/dataflow/jobs/{region}/{job_id}?project={project}"


class DataflowJob:
    """Polls in place of Beam, whose own thread ends at the first 429, and which only logs the service's messages."""

    def __init__(self, result: Any, client: Any, project: str, region: str, report: Report) -> None:
        self.id: str = result.job_id()
        self.console = _CONSOLE.format(job_id=self.id, region=region, project=project)
        which = shlex.join([self.id, f"--project={project}", f"--region={region}"])
        self.how_to_look = f"To see its state, run: gcloud dataflow jobs describe {which}"
        self.how_to_cancel = f"To cancel it yourself, run: gcloud dataflow jobs cancel {which}"
        self._result, self._client, self._report = result, client, report
        self._latest_message: Any = None
        self._seen_texts: set[str] = set()
        self._errors: list[str] = []
        self._failed_at: float | None = None

    def poll(self) -> Ending | None:
        state = self._result.state
        if state == PipelineState.DONE:
            return Succeeded()
        try:
            self._relay_messages()
        except Exception as exception:  # They have a quota and a permission of their own, and the state is known.
            self._relay(f"its messages cannot be read: {exception}")
        if state == PipelineState.FAILED:
            return self._failure()
        return Cancelled() if PipelineState.is_terminal(state) else None

    def cancel(self) -> None:
        self._result.cancel()

    def _relay_messages(self) -> None:
        """Shows each new warning and error. Quotas, images and pip fail in no other place."""
        since, page = self._latest_message, None
        for _ in range(_MAX_PAGES_PER_POLL):  # The next poll goes on from the latest message.
            messages, page = self._client.list_messages(
                self.id, start_time=since, page_token=page, minimum_importance="JOB_MESSAGE_WARNING"
            )
            for message in messages:
                self._latest_message = message.time
                if message.message_importance.name == "JOB_MESSAGE_ERROR" and message.message_text not in self._errors:
                    self._errors.append(message.message_text)
                if not wrapped_in(message.message_text):  # One of our own is shown once, at the end.
                    self._relay(message.message_text)
            if not page:
                return

    def _relay(self, text: str) -> None:
        if text not in self._seen_texts:
            self._seen_texts.add(text)
            self._report(f"Dataflow: {one_sentence(text)}")

    def _failure(self) -> Failed | None:
        """Why the job has failed, or None while the reason may yet come."""
        if ours := next(filter(None, map(wrapped_in, reversed(self._errors))), None):
            return Failed(ours)
        self._failed_at = self._failed_at or time.monotonic()
        if not self._errors and time.monotonic() - self._failed_at < MAX_WAIT_FOR_A_REASON_SECONDS:
            return None
        # The first error is usually the cause, and the last says only that the job was given up.
        reasons = " ".join(map(one_sentence, dict.fromkeys(self._errors[:1] + self._errors[-1:])))
        problem = f"The job {self.id} failed: {reasons or 'Dataflow gave no reason.'}"
        return Failed(RunnerError(f"{problem} Its log is at {self.console} . {RERUN_HINT}"))
