"""Read and check the tempering logs of other programs."""
