"""How a job's program ended, and whether that is a success. Every command judges by this."""

from __future__ import annotations

# Linux's numbers, which are not those of a laptop with macOS.
_SIGNALS = {
    1: "HUP",
    2: "INT",
    3: "QUIT",
    4: "ILL",
    6: "ABRT",
    7: "BUS",
    8: "FPE",
    9: "KILL",
    11: "SEGV",
    13: "PIPE",
    14: "ALRM",
    15: "TERM",
    24: "XCPU",
    25: "XFSZ",
}
# DAGMan's reasons as it ends, and the schedd's, which replaces them if DAGMan is gone first.
_ENDED_WITH_DAG = ("Removed by DAGMan", "DAG Abort", "OtherJobRemoveRequirements = DAGManJobId")
# As `is_success`, for the schedd to select by.
EXITED_IN_FAILURE = "(ExitBySignal =?= true || ExitCode != (JobSuccessExitCode ?: 0))"


def is_removed_with_dag(reason: str) -> bool:
    """Through no fault of its own: its DAG was done, aborted or removed."""
    return any(words in reason for words in _ENDED_WITH_DAG)


def is_success(exit_code: int | None, signal: int | None, success_code: int = 0) -> bool:
    return signal is None and exit_code == success_code


def ending(exit_code: int | None, signal: int | None, success_code: int = 0) -> str:
    if signal is not None:
        return f"signal {signal}" + (f" (SIG{_SIGNALS[signal]})" if signal in _SIGNALS else "")
    wanted = f" (its `success_exit_code` is {success_code})" if success_code else ""
    return f"exit code {exit_code}{wanted}"
