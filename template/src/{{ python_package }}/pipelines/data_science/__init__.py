"""Fit a model of a shuttle's price, and try it on rows that it has not seen."""

from .pipeline import create_pipeline

__all__ = ["create_pipeline"]
