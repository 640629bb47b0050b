"""Training: `planning` describes a run, `trainer` optimises it, and `session` joins the two."""
