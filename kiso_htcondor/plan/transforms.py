"""Writing the schedd's transforms for the jobs of a run."""

from __future__ import annotations

JOB_ENVIRONMENT = 'Environment ?: envV1ToV2(Env) ?: ""'
# A factory's own ad is left alone: each job that it makes is transformed in turn.
_OF_A_RUN = "KisoRun =!= undefined && JobFactoryId =?= undefined"


def transform(name: str, requirements: str, *steps: str) -> list[str]:
    return [
        f"JOB_TRANSFORM_NAMES = $(JOB_TRANSFORM_NAMES) {name}",
        f"JOB_TRANSFORM_{name} @=end",
        f"  REQUIREMENTS {_OF_A_RUN} && {requirements}",
        *(f"  {step}" for step in steps),
        "@end",
    ]


def variable(name: str, expression: str) -> str:
    """The arguments of `strcat` that add a variable to a job's environment."""
    return f"""" '{name}=", replaceAll("'", {expression}, "''"), "'" """.strip()
