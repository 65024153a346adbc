"""The inventory, reservations, and the decision that joins fairness and placement."""
