"""The samplers of the default tracking of release 1.0, which its observers still read."""
