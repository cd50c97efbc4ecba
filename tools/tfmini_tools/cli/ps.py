"""`tfmini ps`."""

from tfmini_tools.cli.task import task_command

ps = task_command("ps", "Run a parameter server: it holds variables and updates them.")
