"""The searches. Each is an Optuna study whose trials are ordinary runs, so they resume like any other.

Only the command's own process creates and ends trials, which makes the budget exact with any number of workers.
"""
