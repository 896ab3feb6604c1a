"""The error that a validator of settings raises."""


class InvalidValue(ValueError):
    """What is wrong with a value, and how to put it right. `Section.read` adds the file and the line.

    As in a `Problem`, the message has no full stop, and the fix is made of whole sentences.
    """

    def __init__(self, message: str, fix: str = "") -> None:
        super().__init__(f"{message}. {fix}".rstrip())
        self.message = message
        self.fix = fix
