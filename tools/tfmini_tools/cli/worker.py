"""`tfmini worker`."""

from tfmini_tools.cli.task import task_command

worker = task_command("worker", "Run a worker: it computes its part of each step.")
