"""The one training loop and its parts. It knows no task, and nothing of Optuna, SQL or Ray."""
