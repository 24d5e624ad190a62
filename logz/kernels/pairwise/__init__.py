"""The kernels of pairwise models: their layout, their Gibbs sweeps, and loops over their pairs."""
