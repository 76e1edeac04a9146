"""The one training loop and its parts. It knows nothing of Optuna, SQL or Ray."""
