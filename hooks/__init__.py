"""What lets `kedro new --starter`, which is cookiecutter, use a Copier template."""
