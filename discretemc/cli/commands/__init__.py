"""The commands. Each is a module with ``SUMMARY``, ``add_options(parser)`` and ``run(options)``.

Results go to standard output, and everything else to standard error. So that ``--help`` loads no
library, a command imports what computes lazily.
"""

from discretemc.cli.commands import compare, complete, demo, methods, new_plugin

COMMANDS = {
    "demo": demo,
    "methods": methods,
    "complete": complete,
    "compare": compare,
    "new-plugin": new_plugin,
}
