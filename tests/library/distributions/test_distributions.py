import numpy as np
import pytest

import tfmini
from tests.support.differential import check_error, check_op, rand

AT_A_VALUE = "log_prob prob cdf log_cdf survival_function log_survival_function"
STATISTICS = "entropy mean variance stddev"


def positive(*shape, low=1.2):
    return rand(*shape, dtype=np.float64, low=low, high=4)


def described(d, x, at_a_value, statistics):
    return [
        [getattr(d, method)(x) for method in at_a_value.split()],
        [getattr(d, method)() for method in statistics.split()],
        d.sample(),
        d.sample([3, 2], seed=5),
        d.batch_shape_tensor(),
        d.event_shape_tensor(),
    ]


@pytest.mark.parametrize(
    "family",
    ["Normal", *(pytest.param(f, marks=pytest.mark.slow) for f in ("Laplace", "Gamma", "Beta"))],
)
def test_two_parameter_families(family):
    def build(tf, a, b, x):
        d = getattr(tf.distributions, family)(a, b, validate_args=True)
        results = described(d, x, AT_A_VALUE, STATISTICS), tf.stop_gradient(d.copy().sample(2))
        if family == "Laplace":
            return results, d.mode()
        other = type(d)(b, a + 1)
        return results, d.kl_divergence(other), d.cross_entropy(other)

    a = positive(3) if family == "Beta" else positive(2, 1)  # TensorFlow's betainc cannot broadcast
    check_op(build, a, positive(3), np.float64([0.2, 0.5, 0.9]), tolerance=1e-8)


def test_normal_tails_and_quantiles():
    def build(tf, x, p):
        return tf.distributions.Normal(0.0, 1.0).log_cdf(x), tf.distributions.Normal(
            x, 2.0
        ).quantile(p)

    check_op(build, np.float32([-40, -9, 0, 7]), np.float32([1e-6, 0.3, 0.5, 0.99]), tolerance=1e-4)


def test_uniform_and_exponential():
    def build(tf, a, x):
        uniform = tf.distributions.Uniform(a - 2, a)
        exponential = tf.distributions.Exponential(a)
        return [
            described(uniform, x, "prob cdf", f"{STATISTICS} range"),
            described(exponential, x, AT_A_VALUE, STATISTICS),
            tf.distributions.kl_divergence(exponential, tf.distributions.Gamma(a, a * 2)),
        ]

    check_op(build, positive(3), np.float64([[0.1], [1.9]]))


@pytest.mark.parametrize("family", ["Bernoulli", "Categorical"])
def test_classes(family):
    def build(tf, logits, x):
        make = getattr(tf.distributions, family)
        a, b = make(logits), make(probs=tf.nn.softmax(-logits), validate_args=True)
        extra = ("", "mean variance") if family == "Bernoulli" else ("cdf", "")
        at, statistics = f"log_prob prob {extra[0]}", f"entropy mode {extra[1]}"
        return [described(d, x, at, statistics) for d in (a, b)], a.kl_divergence(b, "kl")

    check_op(build, rand(3, 3), np.int32([1, 0, 1]))


def test_categorical_broadcasts_its_classes():
    check_op(lambda tf, x: tf.distributions.Categorical(x).log_prob([[0], [2]]), rand(4, 3))


def test_dirichlet_and_undefined_modes():
    def build(tf, a):
        d = tf.distributions.Dirichlet(a)
        modes = (
            *(type(d)(a[row]).mode() for row in (0, 1)),
            tf.distributions.Gamma(a, a).mode(),
            tf.distributions.Beta(a, a + 1).mode(),
        )
        results = described(d, [0.2, 0.3, 0.5], "log_prob", f"{STATISTICS} covariance")
        return results, [tf.stop_gradient(mode) for mode in modes], d.kl_divergence(type(d)(a + 1))

    check_op(build, np.float64([[2, 3, 4], [0.5, 2, 2]]), tolerance=1e-8)


def test_a_registered_divergence_serves_subclasses():
    class Narrow(tfmini.distributions.Uniform):
        pass

    class Narrower(Narrow):
        pass

    @tfmini.distributions.RegisterKL(Narrow, tfmini.distributions.Uniform)
    def divergence(a, b, name=None):
        return tfmini.log(b.range() / a.range())

    with tfmini.Graph().as_default(), tfmini.Session() as session:
        result = Narrower(0.0, 1.0).kl_divergence(tfmini.distributions.Uniform(0.0, np.e))
        assert session.run(result) == pytest.approx(1)


def test_errors():
    def normal(tf, x, **options):
        return tf.distributions.Normal(x, x, **options)

    minus = np.float32(-1)
    check_error(lambda tf, x: normal(tf, x, validate_args=True).log_prob(0.0), minus)
    check_error(lambda tf, x: normal(tf, x).kl_divergence(tf.distributions.Uniform()), minus)
    check_error(lambda tf, x: tf.distributions.Gamma(-x, -x, allow_nan_stats=False).mode(), minus)
    check_error(lambda tf, x: tf.distributions.Bernoulli(x, x), minus)
    check_error(lambda tf, x: tf.distributions.Categorical([x]).mean(), minus)
