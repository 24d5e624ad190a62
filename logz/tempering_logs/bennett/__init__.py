"""Bennett's estimate of log Z along a ladder, with its standard deviation."""
