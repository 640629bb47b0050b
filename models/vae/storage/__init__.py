"""The run folder: what it holds, and how it finds its data again."""
