"""The project: its settings and its pipelines."""
