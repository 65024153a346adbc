"""A real control plane on loopback, with fake GPU nodes."""
