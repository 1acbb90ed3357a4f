"""Times the `full` supernet beside the benchmark authors' `xautodl`: `python -m bench.speed`."""
