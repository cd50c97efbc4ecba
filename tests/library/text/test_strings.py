import numpy as np

from tests.support.differential import check_error, check_op, ints


def strings(*items):
    return np.array([item.encode() for item in items], object)


TEXT = strings("  The cat,, sat\n", "", "a,b c", "Żółw\0", "aab")


def test_hashes_at_every_length():
    def build(tf, x):
        return [
            tf.string_to_hash_bucket(x, 2**61 - 1),
            tf.string_to_hash_bucket_fast(x, 2**61 - 1),
            tf.string_to_hash_bucket_strong(x, 2**61 - 1, [-5, 2**62]),
            tf.strings.to_hash_bucket_fast(x[0, 0], 7),
            tf.strings.to_hash_bucket_fast(x[:0], 7),
        ]

    rows = [[ints(256, n, dtype=np.uint8).tobytes() for _ in range(2)] for n in range(270)]
    check_op(build, np.array(rows, object))


def test_numbers_to_text_and_back():
    def build(tf, x, n):
        forms = [{}, {"precision": 2}, {"scientific": True}, {"shortest": True, "width": 9}]
        text = [tf.as_string(x, **form) for form in forms]
        text += [tf.as_string(n, width=5, fill="0"), tf.as_string(n > 0), tf.as_string(n[0])]
        numbers = tf.string_to_number(["1.5", " -2e3 ", "inf"]), tf.strings.to_number("7", tf.int64)
        return text, numbers

    check_op(build, np.float32([1.5, -1e9, 0.1, np.inf, np.nan]), np.int32([-12, 3]), order=0)


def test_joining():
    def build(tf, x):
        grid = tf.stack([x, x[::-1]])
        reduced = [
            tf.reduce_join(grid, axis, separator="|") for axis in (None, 0, [0, 1], [1, 0], [])
        ]
        empty = tf.reduce_join(grid[:0], 0, keep_dims=True)
        return (
            reduced,
            empty,
            tf.string_join([x, "-", x], ":"),
            x + "!",
            tf.strings.join(["a", "b"]),
        )

    check_op(build, TEXT)


def test_splitting():
    def build(tf, x):
        old = [
            tf.string_split(x),
            tf.string_split(x, ", ", False),
            tf.string_split(x, delimiter=""),
        ]
        new = [tf.strings.split(x, *args) for args in ((), (",",), (",", 1), (None, 1))]
        return old, new, tf.string_split(x[:0])

    check_op(build, TEXT)


def test_cutting_measuring_and_recoding():
    def build(tf, x):
        s = tf.strings
        cuts = tf.substr(x, 0, 3), s.substr(x[2:], [-2, 1, 3], [1, -1, 2])
        in_characters = s.substr(x[3], 1, 2, unit="UTF8_CHAR"), s.length(x, unit="UTF8_CHAR")
        cases = s.lower(x), s.upper(x), s.lower("Żółw", "utf-8"), s.upper("Żółw", "utf-8")
        codes = tf.encode_base64(x, True), tf.decode_base64(tf.encode_base64(x))
        return cuts, in_characters, cases, codes, s.length(x), s.strip(x)

    check_op(build, TEXT)


def test_regular_expressions():
    def build(tf, x):
        rules = [
            (r"(\w)(a)", r"\2\1\0\\"),
            ("a*", "-"),
            ("[[:punct:][:space:]]+", "_"),
            ("t$", "T"),
        ]
        replaced = [tf.regex_replace(x, *rule) for rule in rules]
        first = tf.regex_replace(x, tf.constant("[ac]"), "?", replace_global=False)
        matches = [tf.strings.regex_full_match(x, p) for p in ("a.*", tf.constant(".{5}"))]
        return replaced, first, matches

    check_op(build, TEXT)


def test_errors():
    check_error(lambda tf, x: tf.string_to_number(x), strings("1_0"), match="1_0")
    check_error(lambda tf, x: tf.string_to_number(x, tf.int32), strings("3000000000"))
    check_error(lambda tf, x: tf.substr(x, 4, 1), strings("abc"), match="pos 4")
    check_error(lambda tf, x: tf.regex_replace(x, "(", ""), TEXT, match="pattern")
    check_error(lambda tf, x: tf.decode_base64(x), strings("a+b/"), match="web-safe")
    check_error(lambda tf, x: tf.string_to_hash_bucket_fast(x, 0), TEXT, match="num_buckets")
    check_error(lambda tf, x: tf.string_split(x[0]), TEXT, match="rank 1")
