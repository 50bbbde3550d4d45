"""From the predictions to a list of the worst, by way of a notebook."""

from kedro.pipeline import Pipeline
from kedro_steelcap import notebook_node


def create_pipeline() -> Pipeline:
    """Return the pipeline."""
    return Pipeline(
        [
            notebook_node(
                "worst_predictions.ipynb",
                inputs="predictions",
                outputs="worst_predictions",
                variables={"count": 20},
                name="worst_predictions_node",
            ),
        ]
    )
