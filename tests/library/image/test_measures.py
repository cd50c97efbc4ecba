from tests.support.differential import check_op, rand


def test_measures():
    def build(tf, a, b):
        image = tf.image
        return [
            *(image.total_variation(a), image.total_variation(a[0]), *image.image_gradients(a)),
            *(image.sobel_edges(a), image.psnr(a, b, 4.0)),
        ]

    check_op(build, rand(2, 4, 5, 2), rand(2, 4, 5, 2), tolerance=1e-4)


def test_patches():
    def build(tf, x):
        return [
            tf.extract_image_patches(x, [1, 2, 3, 1], [1, 2, 1, 1], [1, 1, 2, 1], padding)
            for padding in ("SAME", "VALID")
        ]

    check_op(build, rand(2, 5, 6, 2), unknown_shapes=False)
