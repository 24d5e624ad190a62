"""Models, and the paths between them: all that a sampler knows of what it samples."""
