"""The files in which other programs keep Potts and Ising models."""
