"""One package a pipeline. `kedro pipeline create NAME` adds one."""
