"""Numba kernels for float32 NumPy arrays. Each gives a score and its slopes in one pass.

A kernel serves only ordinary input: targets that are right, and moderate parameters. It looks at
both as it goes, and if it meets anything else its caller gets None, and takes the plain operations.
Those then raise the error or give the infinity, so no kernel needs to know how.
"""
