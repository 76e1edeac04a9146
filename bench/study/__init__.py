"""What to run next. Nothing here imports torch."""
