"""Which tests wait for `make test-all`, beside those that are marked `slow` where they stand.

Compiling is most of a small JAX test's time, and both back ends share their formulas. So the quick
tests hold Pyro to those, and NumPyro to the CB's and to what is its own. A few tests are costly in
any back end. `cb_ppl/engines/conftest.py` chooses the quick cells of its own table.
"""

import re

_IN_NUMPYRO = [
    "the_score_has_mean_zero",
    "the_draws_gradients",
    "missing_values_are_left_out",
    "an_output_that_has_diverged",
    "a_beta_of_tiny_shapes",
    "expand_pickle_and_vmap",
    r"density_moments_and_draws_agree(?!.*-ContinuousBernoulli\])",
    "each_method_matches_the_exact_posterior_in_float32.*svi",
    "the_posterior_recovers_the_components.*svi",
    "the_truth_is_recovered_in_the_users_units.*svi",
    "shares_in_half_precision",
    "two_parts_are_the_continuous_bernoulli",
    "derivatives_are_the_mean_and_the_covariance",
    "every_method_matches_the_beta",
    "draws_pass_a_kolmogorov",
    "cells_and_entropy",
    "poor_diagnostics_warn",
    "nuts_reaches_the_logit",
]
_IN_ANY = [
    "gradients_of_draws",
    r"on_the_simulated_device\[waits",
    "levels_are_scored_exactly_and_the_prior_is_stored",
    "arviz_plots_take_the_result",
    "pooled_means_are_no_worse",
    "residuals_are_normal_only_under_the_right_model",
    "random_intercepts_and_pointwise_likelihood",
    "a_pile_at_one_is_told",
    "compiles_as_one_graph",
    "the_distributions_need_only_numpy",
    "numba_waits_for_a_large_call",
    "own_flax_networks_train",
    "other_likelihoods_agree_between_back_ends",
    "a_general_mixture_takes_a_law_with_masses",
    "weight_decay_shrinks_a_weight",
    "nuts_on_a_latent_value",
    "micobins_cells_are_the_mixture_of_cobins",
    "prediction_checks_new_data",
    "the_encoder_gets_standard_scores",
    "other_objectives_learn",
    r"docstring\[.*(numpyro|jax)\.",
]
_DIGITS_IN_NUMPYRO = ["sweep_against_mpmath.*float32", "the_cbs_cells_and_their_gradients.*float32"]
"""Of the tests that count digits, only these are quick in NumPyro."""


def _is_among(name, patterns):
    return any(re.match(f"test_{pattern}", name) for pattern in patterns)


def is_costly(item):
    parameters = getattr(getattr(item, "callspec", None), "params", {})
    in_numpyro = "numpyro" in (parameters.get("backend"), parameters.get("sampler"))
    if _is_among(item.name, _IN_ANY):
        return item.config.getoption("--device") == "cpu"  # a device gets only the quick tests
    if not in_numpyro:
        return False
    if item.get_closest_marker("accuracy"):
        return not _is_among(item.name, _DIGITS_IN_NUMPYRO)
    return parameters.get("b") == "float64" or _is_among(item.name, _IN_NUMPYRO)
