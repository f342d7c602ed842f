class BaseCommand:
    _called_from_command_line: bool

class CommandError(Exception): ...
