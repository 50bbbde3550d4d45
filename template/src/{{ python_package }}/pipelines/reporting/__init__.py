"""Score and plot the model's predictions."""

from .pipeline import create_pipeline

__all__ = ["create_pipeline"]
