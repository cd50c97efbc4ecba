"""This process and its host: settings, limits, threads, timers, waits and memory."""
