"""The model, its compiled kernels and its exact log Z."""
