"""What every numerical part shares: weights, Bennett's estimate, threads and compilation."""
