"""Why a request is refused, and how each transport says so."""

from enum import Enum

from google.rpc import code_pb2
from google.rpc.error_details_pb2 import RetryInfo
from google.rpc.status_pb2 import Status

RETRY_SECONDS = 1


class Reason(Enum):
    """The HTTP status and the gRPC code. Exporters retry the last alone; Python's does not retry 429."""

    MALFORMED = 400, code_pb2.INVALID_ARGUMENT
    UNAUTHENTICATED = 401, code_pb2.UNAUTHENTICATED
    UNKNOWN_PATH = 404, code_pb2.UNIMPLEMENTED
    WRONG_METHOD = 405, code_pb2.UNIMPLEMENTED
    TOO_LARGE = 413, code_pb2.RESOURCE_EXHAUSTED
    UNSUPPORTED = 415, code_pb2.INVALID_ARGUMENT
    UNAVAILABLE = 503, code_pb2.UNAVAILABLE


class Refusal(Exception):
    """The message goes to the sender, and never quotes the request."""

    def __init__(self, reason: Reason, message: str) -> None:
        super().__init__(message)
        self.reason = reason
        self.http_status, self.grpc_code = reason.value

    def status(self) -> Status:
        status = Status(code=self.grpc_code, message=str(self))
        if self.reason is Reason.UNAVAILABLE:
            status.details.add().Pack(RetryInfo(retry_delay={"seconds": RETRY_SECONDS}))
        return status
