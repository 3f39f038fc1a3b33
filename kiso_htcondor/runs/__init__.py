"""From a folder on the laptop to its jobs' results. A run's record is on its submit node.

`start` reads the `project`, and has it go through `upload` and `submit`. `collect` then goes
through `follow`, `fetch` and `verdict`. They share only what is in `store`, so any command, on
any laptop, can take up a run that another began.
"""
