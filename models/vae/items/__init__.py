"""From stored items and their conditions to what the model is given."""
