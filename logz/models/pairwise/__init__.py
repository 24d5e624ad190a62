"""Boltzmann machines with no hidden units: Potts and Ising models, and Markov random fields."""
