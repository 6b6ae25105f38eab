"""Exports test cases with the answers of Paddle 2.6 or 3.3: `python -m tests.conformance.cases FOLDER`.

A case is a folder with a program and its weights, the calls 0.in.npz and 1.in.npz, their answers 0.out.npz and
1.out.npz keyed by position, and a case.json with the tolerance.
"""
