"""The program: the command line, in a process that is ours alone to tune."""

import atexit
import gc

# Importing makes some 100,000 objects that all stay. Python's default looks for cycles every 700.
OBJECTS_BETWEEN_COLLECTIONS = 100_000


def main() -> None:
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)  # or the exit would search all of them, several times
    from kiso_htcondor import cli

    cli.main(prog_name="kiso-htcondor")


if __name__ == "__main__":
    main()
