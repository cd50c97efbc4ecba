import pytest

import tfmini as tf
from tfmini_tools.debugger import steps
from tfmini_tools.debugger.commands import Commands


class Watcher:
    """Watches every step, and keeps the record of the latest."""

    def step(self, step):
        self.result, self.error, self.record = step.watch(1)
        return self.result

    def run(self, session, fetches, feeds=None):
        with steps.attached(self):
            session.run(fetches, feeds)
        return self.record

    def say(self, line):
        commands = Commands({"has_inf_or_nan": tf.debug.has_inf_or_nan})
        commands.record = self.record
        return commands.execute(line)


@pytest.fixture
def watcher():
    return Watcher()
