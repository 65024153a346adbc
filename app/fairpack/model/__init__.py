"""Plain values: GPU types, devices, nodes, requests, allocations and refusals."""
