"""The worker that finds the card and runs the checks."""

import tfmini as tf
from benchmarks.gpu import fault_checks, model_checks, op_checks, time_tfmini
from benchmarks.gpu.workers import serve
from tfmini.sessions.device_lib import list_local_devices
from tfmini_core.system.host import usable_cores

CHECKS = model_checks.CHECKS | fault_checks.CHECKS | op_checks.CHECKS


def survey(small: bool) -> dict[str, object]:
    with tf.Graph().as_default(), tf.device("/gpu:0"), tf.Session() as session:
        x = tf.placeholder(tf.float32, [])
        try:
            session.run(x * x, {x: 2})
        except tf.errors.OpError as error:  # which says what is missing
            raise AssertionError(f"there is no GPU to check: {error.message}") from None
    card = next(each for each in list_local_devices() if each.device_type == "GPU")
    return {
        "card": f"{card.physical_device_desc}; {card.memory_limit / 2**30:.0f} GiB",
        "memory": card.memory_limit,
        "cores": usable_cores(),
        "checks": [name for name in CHECKS if not (small and name in model_checks.LARGE)],
        "timed": list(time_tfmini.MODELS),
    }


def run(name: str) -> str | None:
    return CHECKS[name]()


if __name__ == "__main__":
    serve(survey, run)
