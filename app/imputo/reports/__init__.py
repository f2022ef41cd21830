"""Self-contained HTML pages on a dataset, a model and an evaluation.

Importing `dataset`, `model` or `evaluation` loads matplotlib, so the service does that only when a report is asked for.
"""
