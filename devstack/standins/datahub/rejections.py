"""The ways in which DataHub says no. Each API dresses them in its own shape."""


class Rejected(Exception):
    """The request is malformed."""


class Invalid(Rejected):
    """The request is well formed, and a validator refused it."""


class PreconditionFailed(Invalid):
    pass


class NotFound(Exception):
    pass
