"""Clusters under injected faults and under long load."""
