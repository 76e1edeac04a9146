"""Run a job somewhere. The command uses `jobs` and `pool`; `inside` is what a worker does, and imports torch."""
