"""`tf.io`: files, records and their parsers."""

import typing as _typing

from tfmini import namespaces as _namespaces
from tfmini.io.decoding import *
from tfmini.io.examples import *
from tfmini.io.queues import *
from tfmini.io.records import *
from tfmini.models.exporting import write_graph as write_graph

if _typing.TYPE_CHECKING:
    from tfmini import gfile as gfile
    from tfmini.image import decode_and_crop_jpeg as decode_and_crop_jpeg
    from tfmini.image import decode_bmp as decode_bmp
    from tfmini.image import decode_gif as decode_gif
    from tfmini.image import decode_image as decode_image
    from tfmini.image import decode_jpeg as decode_jpeg
    from tfmini.image import decode_png as decode_png
    from tfmini.image import encode_jpeg as encode_jpeg
    from tfmini.image import encode_png as encode_png
    from tfmini.image import extract_jpeg_shape as extract_jpeg_shape
    from tfmini.image import is_jpeg as is_jpeg
    from tfmini.train import match_filenames_once as match_filenames_once

_CODECS = """
    decode_and_crop_jpeg decode_bmp decode_gif decode_image decode_jpeg decode_png encode_jpeg
    encode_png extract_jpeg_shape is_jpeg
"""
_namespaces.complete(
    __name__,
    {
        "gfile": "tfmini.gfile",
        "match_filenames_once": "tfmini.train:match_filenames_once",
        **{name: f"tfmini.image:{name}" for name in _CODECS.split()},
    },
)
