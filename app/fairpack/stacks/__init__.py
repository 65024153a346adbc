"""Node and Pod objects in, model values and annotations out. Only here are vendors known."""
