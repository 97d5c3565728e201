"""Latency, throughput, memory, power and accuracy, for every way to run some bundles."""
