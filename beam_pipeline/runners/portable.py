"""A job behind Beam's job API, as on Flink, Spark and Prism."""

from contextlib import suppress
from typing import Any

import grpc
from apache_beam.portability.api import beam_job_api_pb2 as job_api
from apache_beam.runners.runner import PipelineState

from beam_pipeline.pipeline.transforms import reported_outcome
from beam_pipeline.runners.job import Cancelled, Ending, Failed, Succeeded

_MAX_MESSAGE_SECONDS = 10


class PortableJob:
    """Polls in place of Beam, whose streams end after `--job_server_timeout` while the job runs on.

    Beam's result has no public access to the job's id, its service or its clean-up.
    """

    how_to_look = "The cluster's dashboard shows its state."
    how_to_cancel = "To cancel it yourself, use the cluster's dashboard."

    def __init__(self, result: Any) -> None:
        self.id: str = result._job_id
        self._result = result

    def poll(self) -> Ending | None:
        state = self._result.state
        if not PipelineState.is_terminal(state):
            return None
        self._result._cleanup()  # Ends the workers of --environment_type=LOOPBACK.
        if state == PipelineState.DONE:
            with suppress(grpc.RpcError):  # Not every job server has metrics.
                return Succeeded(reported_outcome(self._result))
            return Succeeded()
        return Failed(RuntimeError(self._last_error())) if state == PipelineState.FAILED else Cancelled()

    def cancel(self) -> None:
        if not PipelineState.is_terminal(self._result.state):
            self._result.cancel()

    def _last_error(self) -> str:
        """From a new stream of the job's messages, which starts with the earlier ones."""
        error = f"The job {self.id} failed."
        request = job_api.JobMessagesRequest(job_id=self.id)
        with suppress(grpc.RpcError):
            for item in self._result._job_service.GetMessageStream(request, timeout=_MAX_MESSAGE_SECONDS):
                if item.message_response.importance == job_api.JobMessage.JOB_MESSAGE_ERROR:
                    error = item.message_response.message_text
        return error
