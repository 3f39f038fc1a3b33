"""Bounds far above real use, so that a runaway file is refused before it exhausts the machine."""

FILE_BYTES = 16 * 2**20
CONFIG_FILE_BYTES = 2**20
NESTING = 64
VALUES = 1_000_000  # with aliases expanded
CHARACTERS_PER_VALUE = 100  # longer text counts as several values
NODES = 100_000
LABEL_USES = 1_000_000  # labels on nodes, and again nodes matched by entries
TASKS = 1_000_000  # of a sweep
TASK_CHARACTERS = 200_000_000  # in the values of all its tasks
TABLE_BYTES = 64 * 2**20
STUDY_RUNS = 10_000
