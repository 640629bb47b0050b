"""A fit's folder. The model is not stored: it is built again from its formula and data."""
