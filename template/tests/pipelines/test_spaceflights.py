"""The example, from the raw samples to the report."""

from kedro.framework.session import KedroSession


def test_the_model_predicts_better_than_the_mean_price():
    with KedroSession.create() as session:
        session.run()
        catalog = session.load_context().catalog

    assert catalog.load("metrics")["r2"] > 0
    assert catalog.exists("price_plot")
