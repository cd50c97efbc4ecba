import numpy as np
import pytest

from tests.support.differential import check_error, check_op, ints, rand
from tests.support.oracle import require


@pytest.mark.parametrize("options", [{}, {"align_corners": True}, {"half_pixel_centers": True}])
def test_interpolation(options):
    def build(tf, x):
        image = tf.image
        functions = image.resize_bilinear, image.resize_bicubic, image.resize_nearest_neighbor
        return [function(x, [9, 4], **options) for function in functions]

    check_op(build, rand(2, 5, 7, 2))


def test_resize():
    def build(tf, x):
        fitted = tf.image.resize(x, [4, 4], preserve_aspect_ratio=True)
        assert tf.image.resize(x, [5, 7]).dtype == (
            tf.uint8 if x.shape.is_fully_defined() else tf.float32
        )
        area = tf.image.resize_area(x[None], [2, 3], align_corners=True)
        return fitted, area, [tf.image.resize_images(x, [3, 10], method) for method in range(4)]

    check_op(build, ints(256, 5, 7, 3, dtype=np.uint8))
    check_error(lambda tf, x: tf.image.resize_bilinear(x, [0, 2]), rand(1, 2, 2, 1))


@pytest.mark.parametrize("batch", [(), (4,)])
def test_geometry(batch):
    def build(tf, x, k):
        image = tf.image
        return (
            *(image.flip_left_right(x), image.flip_up_down(x), image.transpose(x)),
            *(image.random_flip_left_right(x), image.random_flip_up_down(x)),
            *(image.rot90(x, turns) for turns in (1, 2, -1, k)),
            image.central_crop(x, 0.5),
            image.crop_to_bounding_box(x, 1, 2, 3, 2),
            image.pad_to_bounding_box(x, 1, 0, 7, 9),
            image.resize_image_with_crop_or_pad(x, 2, 9),
            tf.random_crop(x, [*batch, 2, 3, 2]),
        )

    check_op(build, rand(*batch, 5, 6, 2), np.int32(7), order=0, runs=3)


def test_colour():
    def build(tf, x, pixels):
        image = tf.image
        return (
            *(image.rgb_to_hsv(x), image.hsv_to_rgb(x)),
            image.grayscale_to_rgb(image.rgb_to_grayscale(x)),
            *(image.random_brightness(pixels, 0.3), image.random_contrast(x, 0.5, 2)),
            *(image.random_hue(x, 0.4), image.random_saturation(x, 0.5, 2)),
            *(image.adjust_brightness(x, -0.2), image.adjust_contrast(pixels, 1.5)),
            *(image.adjust_hue(x, -0.7), image.adjust_saturation(x, 3)),
            image.per_image_standardization(pixels),
            [image.convert_image_dtype(pixels, to) for to in (tf.float32, tf.int16, tf.int8)],
            image.convert_image_dtype(x * 2, tf.uint8, saturate=True),
        )

    images = rand(2, 3, 4, 3, low=0, high=1), ints(256, 3, 4, 3, dtype=np.uint8)
    check_op(build, *images, order=0, fixed_sizes=[3])


def test_codecs():
    require("PIL")

    def build(tf, x):
        image = tf.image
        jpeg = image.encode_jpeg(tf.zeros_like(x[..., :3]) + 77, quality=100)
        return (
            [image.decode_png(image.encode_png(x[..., :count])) for count in (1, 3, 4)],
            image.decode_png(image.encode_png(x), 3),
            image.decode_jpeg(jpeg, ratio=2),
            image.decode_image(image.encode_png(x)),
        )

    check_op(build, ints(256, 9, 8, 4, dtype=np.uint8))
    check_error(lambda tf: tf.image.decode_jpeg(b"cat.jpg"), match="not its name")
