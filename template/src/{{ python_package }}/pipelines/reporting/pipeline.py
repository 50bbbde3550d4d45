"""From the predictions to the metrics and a plot."""

from kedro.pipeline import Node, Pipeline

from . import nodes


def create_pipeline() -> Pipeline:
    """Return the pipeline."""
    return Pipeline(
        [
            Node(
                nodes.evaluate_model,
                inputs="predictions",
                outputs="metrics",
                name="evaluate_model_node",
            ),
            Node(
                nodes.plot_prices,
                inputs="predictions",
                outputs="price_plot",
                name="plot_prices_node",
            ),
        ]
    )
