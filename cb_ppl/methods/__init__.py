"""What each distribution does the same in both back ends, as mixins over the core.

A back end adds its constructor, its random numbers and its framework's contract.
"""
