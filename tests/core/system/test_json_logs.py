import json
import os
import subprocess
import sys

SCRIPT = """
import logging
import tfmini as tf
logging.basicConfig()
servers = [tf.train.Server.create_local_server() for _ in range(2)]
try:
    1 / 0
except ZeroDivisionError:
    logging.getLogger("tfmini").exception("two\\n%s", "lines")
"""


def test_a_task_logs_each_record_once_as_a_line_of_json():
    env = {**os.environ, "TFMINI_LOG_FORMAT": "json"}
    done = subprocess.run([sys.executable, "-c", SCRIPT], env=env, capture_output=True, check=True)
    [record] = map(json.loads, done.stderr.splitlines())
    assert record.pop("time").endswith("+00:00")
    assert "ZeroDivisionError" in record.pop("exception")
    task = "/job:localhost/replica:0/task:0"
    assert record == {"level": "error", "task": task, "message": "two\nlines"}
