"""A dataset class as a user of kedro-mlflow writes it."""

from kedro_mlflow.io.artifacts import MlflowArtifactDataset


class VersionedArtifact(MlflowArtifactDataset):
    """Takes the run's version. Its parent makes one up, which Kedro 1.x refuses."""

    def __new__(cls, dataset, version, **options):
        artifact = super().__new__(cls, dataset, **options)
        artifact._version = version
        return artifact
