"""Samplers: they follow a model and make records."""
