"""The models that are timed. They import neither framework, and are given one to build with."""

from benchmarks.speed.models import changing_shapes, fixed_shapes, real_size

WORKLOADS = fixed_shapes.WORKLOADS | real_size.WORKLOADS | changing_shapes.WORKLOADS
