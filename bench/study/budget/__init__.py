"""Keeping to `--budget`: the clock, what work will cost, and fitting an ordinary study into the time."""
