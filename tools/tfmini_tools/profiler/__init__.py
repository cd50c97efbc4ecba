"""The profiler behind `tfmini profile`: it samples a program's steps, and says what they cost."""
