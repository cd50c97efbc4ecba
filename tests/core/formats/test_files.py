import errno
import os

import pytest

from tfmini_core import errors
from tfmini_core.formats.files import open_regular, os_errors


@pytest.mark.parametrize(
    ("number", "expected"),
    [
        (errno.ENOENT, errors.NotFoundError),
        (errno.EACCES, errors.PermissionDeniedError),
        (errno.ENOSPC, errors.ResourceExhaustedError),
        (errno.EDQUOT, errors.ResourceExhaustedError),
        (errno.EIO, errors.UnknownError),
    ],
)
def test_system_errors_give_the_path_and_the_reason(number, expected):
    with pytest.raises(expected) as raised, os_errors("write", "a/b"):
        raise OSError(number, os.strerror(number))
    assert f"cannot write 'a/b': {os.strerror(number)}" in str(raised.value)


def test_what_is_not_a_file_is_refused_without_waiting(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(errors.FailedPreconditionError, match="a pipe"):
        open_regular(tmp_path / "pipe")
    with pytest.raises(errors.FailedPreconditionError, match="a folder"):
        open_regular(tmp_path)
    with pytest.raises(errors.InvalidArgumentError, match="NUL"):
        open_regular("a\0b")
