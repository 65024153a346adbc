"""Tenants whose jobs queue, run for as long as their GPU type takes, and leave."""
