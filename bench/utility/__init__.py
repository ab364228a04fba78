"""The parts of `year.py`: a model of a network, the work done on it, and what is measured."""
