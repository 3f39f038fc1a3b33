"""What programs raise on purpose. `Host.call` raises these again for a caller that expects them."""


class ToolError(Exception):
    """A tool has failed, or did not answer in time."""

    def __init__(self, tool: str, complaint: str) -> None:
        super().__init__(tool, complaint)
        self.tool, self.complaint = tool, complaint

    def __str__(self) -> str:
        return f"{self.tool}: " + self.complaint.partition("\n")[0]


class RefusedError(Exception):
    """HTCondor does not take a job. The text is what it said."""


class UnpreparedError(Exception):
    """The node lacks something that `up` gives it."""


class OvertakenError(Exception):
    """Another command has submitted or resumed the run first."""


class StillQueuedError(Exception):
    """Jobs that were removed have yet to leave the queue. The text is condor_rm's."""
