"""Reads folders of DDL and migrations: their order, and the tables that they leave."""
