"""Deep belief nets: an RBM on top of directed layers."""
