"""Reads Dataform projects: `.sqlx` files, and the JavaScript around them, which is never run."""
