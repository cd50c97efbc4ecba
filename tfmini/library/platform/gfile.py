"""Local files, with TensorFlow's names and error classes."""

from __future__ import annotations

import os
import shutil
import stat as _stat
from collections.abc import Callable, Iterable, Iterator
from typing import IO, Any, NamedTuple, Self, TypeAlias

from tfmini_core.errors import AlreadyExistsError, PermissionDeniedError
from tfmini_core.formats.files import os_errors
from tfmini_core.formats.lines import read_lines
from tfmini_core.formats.paths import local_path, locate
from tfmini_core.formats.patterns import matching_paths

__all__ = [
    "Copy", "DeleteRecursively", "Exists", "FastGFile", "GFile", "Glob", "IsDirectory",
    "ListDirectory", "MakeDirs", "MkDir", "Open", "Remove", "Rename", "Stat", "Walk", "copy",
    "exists", "glob", "isdir", "join", "listdir", "makedirs", "mkdir", "remove", "rename", "rmtree",
    "stat", "walk",
]  # fmt: skip

Path: TypeAlias = str | bytes | os.PathLike[str]


class GFile:
    """A file that is opened at its first use. Text is UTF-8, and either mode writes both kinds."""

    def __init__(self, name: Path, mode: str = "r") -> None:
        if mode.replace("b", "").replace("t", "") not in ("r", "w", "a", "r+", "w+", "a+"):
            raise ValueError(f"mode must be r, w or a, with or without + and b, but is {mode!r}")
        self.name, self.mode = os.fsdecode(name), mode
        self._path = local_path(name)
        self._file: IO[bytes] | None = None
        self._is_unused = True
        self._at_start = True

    def _opened(self) -> IO[bytes]:
        if self._file is None:
            with os_errors("open", self.name):
                mode = self.mode.replace("b", "").replace("t", "") + "b"
                self._file = open(self._path, mode)  # noqa: SIM115
            self._is_unused, self._at_start = False, True
        return self._file

    def _as_read(self, read: Callable[[IO[bytes]], bytes]) -> Any:
        if not self._opened().readable():
            raise PermissionDeniedError.of(f"'{self.name}' is not open for reading")
        content = read(self._opened())
        self._at_start &= not content
        return content if "b" in self.mode else content.decode()

    def read(self, n: int = -1) -> Any:
        """The next `n` bytes, or all that are left."""
        return self._as_read(lambda file: file.read(n))

    def readline(self) -> Any:
        """The next line, without carriage returns or the file's byte order mark."""
        return self._as_read(lambda file: next(read_lines(file, self._at_start), b""))

    def readlines(self) -> list[Any]:
        return list(self)

    def write(self, file_content: str | bytes) -> None:
        if not self._opened().writable():
            raise PermissionDeniedError.of(f"'{self.name}' is not open for writing")
        content = file_content.encode() if isinstance(file_content, str) else file_content
        with os_errors("write", self.name):
            self._opened().write(content)

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        position = self._opened().seek(offset, whence)
        self._at_start = position == 0
        return position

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
        if self._is_unused and "r" not in self.mode:
            self._opened()  # which creates the file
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
    with os_errors(action, local_path(path)):
        return function(local_path(path))


def Exists(filename: Path) -> bool:
    return os.path.exists(local_path(filename))


def IsDirectory(dirname: Path) -> bool:
    return os.path.isdir(local_path(dirname))


def Stat(filename: Path) -> FileStatistics:
    found = _on_path("examine", os.stat, filename)
    return FileStatistics(found.st_size, found.st_mtime_ns, _stat.S_ISDIR(found.st_mode))


def Glob(filename: Path | Iterable[Path]) -> list[str]:
    """The paths that match a pattern, or any of several."""
    patterns = [filename] if isinstance(filename, str | bytes | os.PathLike) else filename
    return [path for pattern in patterns for path in matching_paths(pattern)]


def ListDirectory(dirname: Path) -> list[str]:
    return sorted(_on_path("list", os.listdir, dirname))


def Walk(top: Path, in_order: bool = True) -> Iterator[tuple[str, list[str], list[str]]]:
    origin, path = locate(top)
    walk = os.walk(path, topdown=in_order, followlinks=True)
    return ((origin + folder, folders, files) for folder, folders, files in walk)


def MkDir(dirname: Path) -> None:
    if not IsDirectory(dirname):
        _on_path("make", os.mkdir, dirname)


def MakeDirs(dirname: Path) -> None:
    _on_path("make", lambda path: os.makedirs(path or ".", exist_ok=True), dirname)


def Remove(filename: Path) -> None:
    _on_path("remove", os.remove, filename)


def DeleteRecursively(dirname: Path) -> None:
    is_tree = IsDirectory(dirname) and not os.path.islink(local_path(dirname))
    _on_path("remove", shutil.rmtree if is_tree else os.remove, dirname)


def _writable_path(path: Path, overwrite: bool) -> str:
    if Exists(path) and not overwrite:
        raise AlreadyExistsError.of(
            f"'{local_path(path)}' exists", "pass overwrite=True to replace it"
        )
    return local_path(path)


def Copy(oldpath: Path, newpath: Path, overwrite: bool = False) -> None:
    """A new file gets the mode of the original, and one that is overwritten keeps its own."""
    source, target = local_path(oldpath), _writable_path(newpath, overwrite)
    with os_errors("copy", source), open(source, "rb") as original:
        if Exists(target) and os.path.samefile(source, target):
            return
        flags, mode = os.O_WRONLY | os.O_CREAT | os.O_TRUNC, os.stat(source).st_mode & 0o777
        with os_errors("write", target), open(os.open(target, flags, mode), "wb") as duplicate:
            shutil.copyfileobj(original, duplicate)


def Rename(oldname: Path, newname: Path, overwrite: bool = False) -> None:
    _on_path("rename", lambda path: os.replace(path, _writable_path(newname, overwrite)), oldname)


FastGFile = Open = GFile

# The names in `tf.io.gfile`.
copy, exists, glob, isdir, join = Copy, Exists, Glob, IsDirectory, os.path.join
listdir, makedirs, mkdir, remove = ListDirectory, MakeDirs, MkDir, Remove
rename, rmtree, stat, walk = Rename, DeleteRecursively, Stat, Walk
