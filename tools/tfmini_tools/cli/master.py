"""`tfmini master`."""

from tfmini_tools.cli.task import task_command

master = task_command(
    "master",
    "Run a master: it plans clients' graphs and drives their steps.\n\n"
    "Ops that name no device go to the first worker. Every worker is a master too, so a cluster "
    "needs this command only to keep that work in a process of its own.",
)
