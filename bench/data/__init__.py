"""The benchmark's input, generated from fixed seeds."""
