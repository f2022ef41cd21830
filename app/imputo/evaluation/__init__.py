"""Compares methods on a user's own table, by hiding cells whose values are known."""

from imputo.evaluation.comparison import evaluate
from imputo.evaluation.options import EvaluateOptions
from imputo.evaluation.results import Evaluation

__all__ = ["EvaluateOptions", "Evaluation", "evaluate"]
