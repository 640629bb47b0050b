"""What a regression is: a law for the response, terms for its predictors, and their priors."""
