"""The binary RBM: its kernels, its paths, its search for modes and its exact log Z."""
