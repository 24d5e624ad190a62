"""Any energy that PyTorch can compute."""
