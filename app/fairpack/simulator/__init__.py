"""The engine, driven by trace files and generated workloads."""
