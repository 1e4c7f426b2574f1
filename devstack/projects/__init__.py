"""Brings a user's own dbt or SQL project onto the stack, without changing its folder."""
