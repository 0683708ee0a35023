import benchmarks.stock_workers  # noqa: F401
