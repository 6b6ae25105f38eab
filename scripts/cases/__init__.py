"""Exports Pirogue's own test cases with Paddle's answers: `python -m scripts.cases FOLDER`, under Paddle 2.6 or 3.3.

A case is a folder with a program and its weights, the calls 0.in.npz and 1.in.npz, their answers 0.out.npz and
1.out.npz keyed by position, and a case.json with the tolerance.
"""
