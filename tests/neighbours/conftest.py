import os

# DO_NOT_TRACK, which is set for all tests, is unknown to older versions of MLflow.
os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
