# Kedro's own logging settings, but for the last logger.
version: 1
disable_existing_loggers: false

handlers:
  rich:
    class: kedro.logging.RichHandler
    rich_tracebacks: true

root:
  handlers: [rich]

loggers:
  kedro:
    level: INFO
  # At INFO it names this file on standard output, ahead of any command's --json.
  kedro.framework.project:
    level: WARNING
