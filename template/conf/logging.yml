# Kedro's own logging settings, changed to keep standard output clean for --json.
version: 1
disable_existing_loggers: false

handlers:
  rich:
    class: kedro.logging.RichHandler
    rich_tracebacks: true
  stderr:
    class: logging.StreamHandler

root:
  handlers: [rich]

loggers:
  kedro:
    level: INFO
  # At INFO it prints this file's name before every command.
  kedro.framework.project:
    level: WARNING
  # A plugin may warn as Kedro imports it.
  py.warnings:
    handlers: [stderr]
    propagate: false
