"""Kernels that read numbers out of lines of text and raw bytes."""

import re
from typing import Any

import numpy as np

from tfmini_core import dtypes
from tfmini_core.dtypes import Array, DType
from tfmini_core.errors import InvalidArgumentError
from tfmini_worker.registry import kernel

_QUOTED = re.compile(rb'"((?:[^"]|"")*+)"')


@kernel("DecodeRaw")
def decode_raw(strings: Array, *, out_type: DType, little_endian: bool) -> Array:
    lengths = sorted({len(item) for item in strings.flat}) or [0]
    if len(lengths) > 1:
        raise ValueError(
            f"the strings must have one length, but have {lengths[0]} and {lengths[-1]}"
        )
    if lengths[0] % out_type.size:
        raise ValueError(f"{lengths[0]} bytes are not a whole number of {out_type.name} values")
    stored = np.dtype(np.uint8) if out_type.is_bool else out_type.numpy
    values = np.frombuffer(
        b"".join(strings.flat), stored.newbyteorder("<" if little_endian else ">")
    )
    return values.astype(out_type.numpy).reshape(*strings.shape, lengths[0] // out_type.size)


@kernel("DecodeCSV")
def decode_csv(
    records: Array,
    defaults: list[Array],
    *,
    OUT_TYPE: tuple[DType, ...],
    field_delim: str,
    use_quote_delim: bool,
    na_value: str,
    select_cols: tuple[int, ...],
) -> list[Array]:
    delimiter, missing = field_delim.encode(), (b"", na_value.encode())
    if len(delimiter) != 1:
        raise ValueError(f"field_delim must be one character, but is {field_delim!r}")
    columns = [np.empty(records.size, dtype.numpy) for dtype in OUT_TYPE]
    for row, record in enumerate(records.flat):
        try:
            fields = _fields(record, delimiter, use_quote_delim, select_cols)
            if select_cols:
                fields = [fields[index] for index in select_cols if index < len(fields)]
            if len(fields) != len(columns):
                raise ValueError(f"it has {len(fields)} fields, and {len(columns)} are expected")
            for index, field in enumerate(fields):
                if field not in missing:
                    columns[index][row] = _parse(field, OUT_TYPE[index], index)
                elif defaults[index].size:
                    columns[index][row] = defaults[index].item()
                else:
                    raise ValueError(f"field {index} is empty, and has no default")
        except ValueError as error:
            raise InvalidArgumentError.of(
                f"cannot parse record {row}, {record[:80]!r}: {error}"
            ) from None
    return [column.reshape(records.shape) for column in columns]


def _fields(
    record: bytes, delimiter: bytes, quotes: bool, selected: tuple[int, ...]
) -> list[bytes]:
    """The fields, at least as far as the last that is selected."""
    record = record.rstrip(b"\r\n")
    if not quotes or b'"' not in record:
        return record.split(delimiter) if record else []
    fields: list[bytes] = []
    position = 0
    while position <= len(record) and not (selected and len(fields) > selected[-1]):
        if quoted := _QUOTED.match(record, position):
            field, end = quoted[1].replace(b'""', b'"'), quoted.end()
            is_sound = record[end : end + 1] in (b"", delimiter)
        else:
            end = (record + delimiter).index(delimiter, position)
            field = record[position:end]
            # A quote that opens a field leaves it in doubt where the later fields start.
            is_ignored = selected and len(fields) not in selected and field.lstrip()[:1] != b'"'
            is_sound = bool(is_ignored) or b'"' not in field
        if not is_sound:
            raise ValueError(f"field {len(fields)} has a quote that is not closed or not doubled")
        fields.append(field)
        position = end + 1
    return fields


def _parse(field: bytes, dtype: DType, index: int) -> Any:
    if dtype is dtypes.string:
        return field
    try:
        if b"_" in field:  # which Python would allow
            raise ValueError
        return float(field) if dtype.is_floating else dtype.numpy.type(int(field))
    except (ValueError, OverflowError):
        raise ValueError(f"field {index} is not a valid {dtype.name}: {field[:40]!r}") from None
