"""Rebuilds `tfmini_core.proto` from every file in `protos/tfmini/`.

Run it after changing a `.proto` file, and commit the result.
"""

import re
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
SOURCES = ROOT / "protos"
PACKAGE = ROOT / "core" / "tfmini_core" / "proto"
GENERATED = "*_pb2.py*"


def generate() -> dict[str, str]:
    """Returns the text of each generated module and stub, by file name."""
    mypy_plugin = Path(sysconfig.get_path("scripts")) / "protoc-gen-mypy"
    with tempfile.TemporaryDirectory() as scratch:
        command = [
            *(sys.executable, "-m", "grpc_tools.protoc"),
            f"--proto_path={SOURCES}",
            f"--plugin=protoc-gen-mypy={mypy_plugin}",
            f"--python_out={scratch}",
            f"--mypy_out=quiet:{scratch}",
            *sorted(str(path) for path in SOURCES.glob("tfmini/*.proto")),
        ]
        subprocess.run(command, check=True)
        outputs = Path(scratch, "tfmini").glob(GENERATED)
        return {path.name: _unpin(_relocate(path.read_text())) for path in outputs}


def _relocate(text: str) -> str:
    # protoc takes the Python package from the descriptor's path. That path has to stay
    # `tfmini/...`, unique in a process that also loads TensorFlow, so the imports move instead.
    text = re.sub(r"^from tfmini import ", "from tfmini_core.proto import ", text, flags=re.M)
    return re.sub(r"\btfmini\.(\w+_pb2)\b", r"tfmini_core.proto.\1", text)


def _unpin(text: str) -> str:
    # protoc makes a module refuse any runtime that is older than protoc itself. Ours are plain
    # proto3, and call only the builder that every runtime since 3.20 has, so the floor in
    # pyproject.toml decides instead.
    text = text.replace("from google.protobuf import runtime_version as _runtime_version\n", "")
    return re.sub(r"_runtime_version\.ValidateProtobufRuntimeVersion\([^)]*\)\n", "", text)


def main() -> None:
    modules = generate()
    for path in PACKAGE.glob(GENERATED):
        path.unlink()
    for name, text in modules.items():
        (PACKAGE / name).write_text(text)


if __name__ == "__main__":
    main()
