"""Monte Carlo on fixed models: SMC, tempering, independent estimates and their pooling."""
