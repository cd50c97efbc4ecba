import pytest
from cryptography.exceptions import InvalidTag

from tfmini_tools.launcher.sealing import Receiver, seal


def test_only_its_receiver_opens_a_sealed_secret():
    receiver = Receiver()
    sealed = seal(b"the job's token", receiver.public_key)
    assert b"token" not in sealed
    assert receiver.open(sealed) == b"the job's token"
    with pytest.raises(InvalidTag):
        Receiver().open(sealed)
