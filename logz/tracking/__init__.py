"""Log Z through training: the filter step, the hook, replay, and the choice of a model."""
