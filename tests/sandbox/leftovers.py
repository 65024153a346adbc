import contextlib
from pathlib import Path


def processes_naming(folder):
    """The command lines of the live processes that mention `folder`."""
    commands = []
    for file in Path("/proc").glob("[0-9]*/cmdline"):
        with contextlib.suppress(OSError):
            commands.append(file.read_bytes())
    return [command for command in commands if bytes(folder) in command]
