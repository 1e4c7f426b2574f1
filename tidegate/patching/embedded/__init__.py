"""Patches SQL that a program or a template puts together."""
