import numpy as np

from tfmini_core.formats import crc


def test_standard_check_value():
    assert crc.extend(0, b"123456789") == 0xE3069283
    assert crc.masked_crc(b"123456789") == 0xC78AB0E5


def test_pieces_and_arrays_give_the_same_crc():
    assert crc.extend(crc.extend(0, b"1234"), np.frombuffer(b"56789", np.uint8)) == 0xE3069283
