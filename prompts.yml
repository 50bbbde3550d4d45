# Kedro makes every key here mandatory in a --config file, so only the name is asked.
project_name:
  title: Project Name
  text: |
    The project's name, as people write it.
    The other questions take their defaults; to answer them, pass --config FILE.
