"""Test hosts on a private network that reaches nothing else. They need root.

    def test_something(start_hosts):
        a, b = start_hosts("a", "b")
        server = a.start("some-server", "--listen", a.ip)
        b.run("some-client", "a")
        a.unplug()

Each has its own name, address and processes, and shares this machine's files. All that runs on one
dies with it, and it dies with the test's process.
"""

import os
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

# A host's first process: it reaps orphans, and ends when its standard input is closed.
_INIT = """
import signal, sys
signal.signal(signal.SIGCHLD, signal.SIG_IGN)
print(flush=True)
sys.stdin.read()
"""
# Copies each packet of the host's own interface to standard output.
_RECORD = """
import os, socket
ETH_P_ALL = 3
wire = socket.socket(socket.AF_PACKET, socket.SOCK_RAW)
wire.bind(("eth0", ETH_P_ALL))
while True:
    os.write(1, wire.recv(1 << 17))
"""
_UNSHARE = ["unshare", "--net", "--uts", "--pid", "--fork", "--mount-proc", "--kill-child"]


def require_program(name):
    """Like `require`, for a program."""
    if not shutil.which(name):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")


def send_signal(process, number):
    """To the command that `process` runs on a host, since `nsenter` passes no signal on."""
    [child] = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
    os.kill(int(child), number)


class Host:
    def __init__(self, name, ip=None):
        self.name, self.ip = name, ip
        self._started = []
        self._holder = subprocess.Popen(
            [*_UNSHARE, sys.executable, "-S", "-c", _INIT],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        assert self._holder.stdout.readline(), "the namespaces could not be made"
        self.pid = self._holder.pid

    def command(self, *words, cwd=None):
        """The command line that runs `words` on this host."""
        spaces = {"net": "net", "uts": "uts", "mount": "mnt", "pid": "pid_for_children"}
        entries = [f"--{flag}=/proc/{self.pid}/ns/{file}" for flag, file in spaces.items()]
        return ["nsenter", *entries, "env", "-C", str(cwd or os.getcwd()), *map(str, words)]

    def run(self, *words, cwd=None, **options):
        """Returns the command's output, and fails if the command does."""
        return subprocess.check_output(self.command(*words, cwd=cwd), text=True, **options)

    def start(self, *words, cwd=None, **options):
        self._started.append(subprocess.Popen(self.command(*words, cwd=cwd), **options))
        return self._started[-1]

    def record_traffic(self, path):
        """From now on, all that this host sends and receives is added to the file."""
        with open(path, "ab") as file:
            self.start(sys.executable, "-S", "-c", _RECORD, stdout=file)

    def unplug(self):
        self.run("ip", "link", "set", "eth0", "down")

    def plug_in(self):
        self.run("ip", "link", "set", "eth0", "up")

    def power_off(self):
        if self._holder.returncode is None:
            self._holder.communicate()
        for process in self._started:
            process.wait()


@pytest.fixture
def start_hosts(tmp_path):
    """`start_hosts("a", "b")` makes one network, on which the hosts know each other's names."""
    if subprocess.run([*_UNSHARE, "true"], capture_output=True).returncode:
        pytest.skip("this user cannot make network namespaces")
    require_program("ip")
    with ExitStack() as running:

        def boot(name, ip=None):
            host = Host(name, ip)
            running.callback(host.power_off)
            return host

        def start(*names):
            switch = boot("switch")
            switch.run("ip", "link", "add", "lan", "up", "type", "bridge")
            hosts = [boot(name, f"10.77.0.{n}") for n, name in enumerate(names, 1)]
            table = tmp_path / "hosts"
            lines = ["127.0.0.1 localhost", *(f"{host.ip} {host.name}" for host in hosts)]
            table.write_text("\n".join(lines) + "\n")
            for host in hosts:
                _connect(host, switch, table)
            return hosts

        yield start


def _connect(host, switch, table):
    # Both ends are made inside the namespaces, so this machine's own network never sees them.
    port = f"to-{host.name}"
    ends = [port, "netns", str(switch.pid), "type", "veth", "peer", "eth0", "netns", str(host.pid)]
    subprocess.run(
        ["nsenter", f"--net=/proc/{switch.pid}/ns/net", "ip", "link", "add", *ends], check=True
    )
    switch.run("ip", "link", "set", port, "master", "lan", "up")
    host.run("ip", "address", "add", f"{host.ip}/24", "dev", "eth0")
    host.run("ip", "link", "set", "lo", "up")
    host.run("hostname", host.name)
    host.run("mount", "--bind", table, "/etc/hosts")
    host.plug_in()
