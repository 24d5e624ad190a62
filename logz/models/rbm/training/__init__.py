"""How an RBM learns: its first model, its gradients and its update rules."""
