"""Change runs: a proposed change goes through expand, migrate and contract."""
