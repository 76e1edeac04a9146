"""The same program as the `segbench` command."""

from bench.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
