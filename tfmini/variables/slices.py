"""Where one part of a partitioned variable lies in the whole, which a checkpoint records."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tfmini_core.proto.saver_pb2 import SaveSliceInfoDef


def with_scope(name: str, scope: str | None) -> str:
    return f"{scope.rstrip('/')}/{name}" if scope else name


def without_scope(name: str, scope: str | None) -> str:
    return name.removeprefix(f"{scope.rstrip('/')}/") if scope else name


class SaveSliceInfo:
    """The block of `var_shape` at `var_offset` in the variable `full_name`."""

    def __init__(
        self,
        full_name: str = "",
        full_shape: Sequence[int] = (),
        var_offset: Sequence[int] = (),
        var_shape: Sequence[int] = (),
        save_slice_info_def: SaveSliceInfoDef | None = None,
        import_scope: str | None = None,
    ) -> None:
        saved = save_slice_info_def
        self.full_name = with_scope(saved.full_name, import_scope) if saved else full_name
        self.full_shape = list(saved.full_shape if saved else full_shape)
        self.var_offset = list(saved.var_offset if saved else var_offset)
        self.var_shape = list(saved.var_shape if saved else var_shape)

    @property
    def spec(self) -> str:
        """As SaveV2 takes it: "200 3 100,100:0,3"."""
        extents = (f"{start},{size}" for start, size in zip(self.var_offset, self.var_shape))
        return " ".join([*map(str, self.full_shape), ":".join(extents)])

    def to_proto(self, export_scope: str | None = None) -> SaveSliceInfoDef | None:
        from tfmini_core.proto.saver_pb2 import SaveSliceInfoDef

        if export_scope and not self.full_name.startswith(export_scope):
            return None
        return SaveSliceInfoDef(
            full_name=without_scope(self.full_name, export_scope),
            full_shape=self.full_shape,
            var_offset=self.var_offset,
            var_shape=self.var_shape,
        )
