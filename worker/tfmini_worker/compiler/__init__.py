"""Turns a hot graph into native code. `docs/compiler.md` walks through the stages.

Until something is hot, only `variants` and what it imports are loaded, which is not LLVM.
"""
