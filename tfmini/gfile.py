"""`tf.gfile` and `tf.io.gfile`: local files, with TensorFlow's names and error classes."""

from __future__ import annotations

import glob as _glob
import os
import shutil
import stat as _stat
from collections.abc import Callable, Iterable, Iterator
from typing import IO, Any, NamedTuple, Self, TypeAlias

from tfmini_core.errors import AlreadyExistsError, PermissionDeniedError, UnimplementedError
from tfmini_core.formats.files import os_errors

__all__ = [
    "Copy", "DeleteRecursively", "Exists", "FastGFile", "GFile", "Glob", "IsDirectory",
    "ListDirectory", "MakeDirs", "MkDir", "Open", "Remove", "Rename", "Stat", "Walk", "copy",
    "exists", "glob", "isdir", "join", "listdir", "makedirs", "mkdir", "remove", "rename", "rmtree",
    "stat", "walk",
]  # fmt: skip

Path: TypeAlias = str | bytes | os.PathLike[str]


def _local(path: Path) -> str:
    text = os.fsdecode(path).removeprefix("file://")
    scheme, is_remote, _ = text.partition("://")
    if is_remote and scheme.isalnum():
        raise UnimplementedError.of(
            f"'{text}' is not a local path", f"copy it here, or mount its {scheme}:// store"
        )
    return text


class GFile:
    """A file that is opened at its first use. Text is UTF-8, and either mode writes both kinds."""

    def __init__(self, name: Path, mode: str = "r") -> None:
        if mode.replace("b", "").replace("t", "") not in ("r", "w", "a", "r+", "w+", "a+"):
            raise ValueError(f"mode must be r, w or a, with or without + and b, but is {mode!r}")
        self.name, self.mode = _local(name), mode
        self._file: IO[bytes] | None = None

    def _opened(self) -> IO[bytes]:
        if self._file is None:
            with os_errors("open", self.name):
                mode = self.mode.replace("b", "").replace("t", "") + "b"
                self._file = open(self.name, mode)  # noqa: SIM115
        return self._file

    def _as_read(self, read: Callable[[IO[bytes]], bytes]) -> Any:
        if not self._opened().readable():
            raise PermissionDeniedError.of(f"'{self.name}' is not open for reading")
        content = read(self._opened())
        return content if "b" in self.mode else content.decode()

    def read(self, n: int = -1) -> Any:
        """The next `n` bytes, or all that are left."""
        return self._as_read(lambda file: file.read(n))

    def readline(self) -> Any:
        return self._as_read(lambda file: file.readline())

    def readlines(self) -> list[Any]:
        return list(self)

    def write(self, file_content: str | bytes) -> None:
        if not self._opened().writable():
            raise PermissionDeniedError.of(f"'{self.name}' is not open for writing")
        content = file_content.encode() if isinstance(file_content, str) else file_content
        with os_errors("write", self.name):
            self._opened().write(content)

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        return self._opened().seek(offset, whence)

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._opened().tell()

    def size(self) -> int:
        self.flush()
        return Stat(self.name).length

    def flush(self) -> None:
        if self._file is not None:
            with os_errors("write", self.name):
                self._file.flush()

    def close(self) -> None:
        file, self._file = self._file, None
        if file is not None:
            with os_errors("write", self.name):
                file.close()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        if line := self.readline():
            return line
        raise StopIteration

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class FileStatistics(NamedTuple):
    length: int
    mtime_nsec: int
    is_directory: bool


def _on_path(action: str, function: Callable[[str], Any], path: Path) -> Any:
    with os_errors(action, _local(path)):
        return function(_local(path))


def Exists(filename: Path) -> bool:
    return os.path.exists(_local(filename))


def IsDirectory(dirname: Path) -> bool:
    return os.path.isdir(_local(dirname))


def Stat(filename: Path) -> FileStatistics:
    found = _on_path("examine", os.stat, filename)
    return FileStatistics(found.st_size, found.st_mtime_ns, _stat.S_ISDIR(found.st_mode))


def Glob(filename: Path | Iterable[Path]) -> list[str]:
    """The paths that match a pattern, or any of several."""
    patterns = [filename] if isinstance(filename, str | bytes | os.PathLike) else filename
    return [path for pattern in patterns for path in sorted(_glob.glob(_local(pattern)))]


def ListDirectory(dirname: Path) -> list[str]:
    return sorted(_on_path("list", os.listdir, dirname))


def Walk(top: Path, in_order: bool = True) -> Iterator[tuple[str, list[str], list[str]]]:
    return os.walk(_local(top), topdown=in_order)


def MkDir(dirname: Path) -> None:
    if not IsDirectory(dirname):
        _on_path("make", os.mkdir, dirname)


def MakeDirs(dirname: Path) -> None:
    _on_path("make", lambda path: os.makedirs(path or ".", exist_ok=True), dirname)


def Remove(filename: Path) -> None:
    _on_path("remove", os.remove, filename)


def DeleteRecursively(dirname: Path) -> None:
    is_tree = IsDirectory(dirname) and not os.path.islink(_local(dirname))
    _on_path("remove", shutil.rmtree if is_tree else os.remove, dirname)


def _free(path: Path, overwrite: bool) -> str:
    if Exists(path) and not overwrite:
        raise AlreadyExistsError.of(f"'{_local(path)}' exists", "pass overwrite=True to replace it")
    return _local(path)


def Copy(oldpath: Path, newpath: Path, overwrite: bool = False) -> None:
    _on_path("copy", lambda path: shutil.copyfile(path, _free(newpath, overwrite)), oldpath)


def Rename(oldname: Path, newname: Path, overwrite: bool = False) -> None:
    _on_path("rename", lambda path: os.replace(path, _free(newname, overwrite)), oldname)


FastGFile = Open = GFile

# The names in `tf.io.gfile`.
copy, exists, glob, isdir, join = Copy, Exists, Glob, IsDirectory, os.path.join
listdir, makedirs, mkdir, remove = ListDirectory, MakeDirs, MkDir, Remove
rename, rmtree, stat, walk = Rename, DeleteRecursively, Stat, Walk
