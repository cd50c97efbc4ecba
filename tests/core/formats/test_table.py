import pytest

from tfmini_core.formats import table
from tfmini_core.formats.files import Malformed

ENTRIES = {f"layer{index:03}/weights".encode(): bytes(index % 7) for index in range(40)}


def read(path, data):
    path.write_bytes(data)
    with path.open("rb") as file:
        return table.read_table(file)


@pytest.mark.parametrize("block_bytes", [1, 400, 1 << 18])
@pytest.mark.parametrize("entries", [ENTRIES, {}, {b"": b"", b"\0\xff": b"x"}])
def test_round_trip(tmp_path, entries, block_bytes):
    assert read(tmp_path / "table", table.encode_table(entries, block_bytes)) == entries


def test_damage_is_refused_or_harmless(tmp_path, mutants):
    for data in mutants(table.encode_table(ENTRIES, 400), 400):
        try:
            entries = read(tmp_path / "table", data)
        except Malformed:
            continue
        assert entries == ENTRIES


def test_fuzz_behind_the_checksums(tmp_path, mutants, memory_limit, monkeypatch):
    monkeypatch.setattr(table, "masked_crc", lambda data: 0)
    causes = set()
    with memory_limit(1 << 22):
        for data in mutants(table.encode_table(ENTRIES, 400), 400):
            try:
                keys = list(read(tmp_path / "table", data))
            except Malformed as cause:
                causes.add(str(cause))
            else:
                assert keys == sorted(keys)
    assert {"an entry does not fit in its block", "its keys are out of order"} <= causes


def test_shared_prefixes_cannot_fill_the_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(table, "_RESTART_INTERVAL", 1000)
    keys = [bytes(5000) + bytes([index]) for index in range(200)]
    with pytest.raises(Malformed, match="does not fit"):
        read(tmp_path / "table", table.encode_table(dict.fromkeys(keys, b""), 1 << 30))
