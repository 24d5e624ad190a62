"""Samplers follow a model and make records. They know `Model` and `Path`, and no RBM."""
