"""A notebook as a step."""

from .pipeline import create_pipeline

__all__ = ["create_pipeline"]
