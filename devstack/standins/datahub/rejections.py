"""The errors with which DataHub refuses a request. Each API has its own shape for them."""


class Rejected(Exception):
    """The request is malformed."""


class Invalid(Rejected):
    """The request is well formed, and a validator refused it."""


class PreconditionFailed(Invalid):
    """The aspect is not at the version that the request expects."""


class NotFound(Exception):
    """There is no such entity or aspect."""
