"""The rule table that scores a change."""

from tidegate.config.sections import Section


class RiskSettings(Section):
    require_validation: bool = False
