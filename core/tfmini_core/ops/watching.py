"""The op with which a debugger collects what a task saw. Only the master may make it."""

from tfmini_core.schema import Effect, define, unknown_shape

define("_Watched", "-> observations: string", unknown_shape, {"channel": int}, Effect.STATEFUL)
