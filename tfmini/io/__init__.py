"""`tf.io`: files, records and their parsers."""

import typing as _typing

from tfmini import namespaces as _namespaces
from tfmini.io.decoding import *
from tfmini.io.examples import *
from tfmini.io.records import *
from tfmini.models.exporting import write_graph as write_graph

if _typing.TYPE_CHECKING:
    from tfmini import gfile as gfile
    from tfmini.image import decode_image as decode_image
    from tfmini.image import decode_jpeg as decode_jpeg
    from tfmini.image import decode_png as decode_png
    from tfmini.train import write_graph as write_graph

_namespaces.complete(
    __name__,
    {
        "gfile": "tfmini.gfile",
        "write_graph": "tfmini.train:write_graph",
        **{f"decode_{kind}": f"tfmini.image:decode_{kind}" for kind in ("image", "jpeg", "png")},
    },
)
