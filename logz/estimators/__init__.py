"""Log Z where the parameters are fixed: of one model, or from another program's log."""
