"""One model of a project's code, which knows nothing of any change to it."""

from tidegate.code.file_view import FileView


class ProjectIndex:
    """Answers questions about the code in `files`, and reads only what a question needs."""

    def __init__(self, files: FileView, dialect: str | None = None) -> None:
        self.files = files
        self.dialect = dialect
