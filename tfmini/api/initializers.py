"""`tf.initializers`: the initializers, and the ops that run them, under their short names."""

from tfmini.variables import groups, initializers

__all__ = [
    "constant",
    "global_variables",
    "glorot_normal",
    "glorot_uniform",
    "he_normal",
    "he_uniform",
    "identity",
    "lecun_normal",
    "lecun_uniform",
    "local_variables",
    "ones",
    "orthogonal",
    "random_normal",
    "random_uniform",
    "tables_initializer",
    "truncated_normal",
    "uniform_unit_scaling",
    "variables",
    "variance_scaling",
    "zeros",
]

constant = initializers.Constant
glorot_normal = initializers.GlorotNormal
glorot_uniform = initializers.GlorotUniform
he_normal = initializers.he_normal
he_uniform = initializers.he_uniform
identity = initializers.Identity
lecun_normal = initializers.lecun_normal
lecun_uniform = initializers.lecun_uniform
ones = initializers.Ones
orthogonal = initializers.Orthogonal
random_normal = initializers.RandomNormal
random_uniform = initializers.RandomUniform
truncated_normal = initializers.TruncatedNormal
uniform_unit_scaling = initializers.UniformUnitScaling
variance_scaling = initializers.VarianceScaling
zeros = initializers.Zeros

global_variables = groups.global_variables_initializer
local_variables = groups.local_variables_initializer
tables_initializer = groups.tables_initializer
variables = groups.variables_initializer
