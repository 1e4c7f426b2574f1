"""Stand-ins for services that only tests need. `tidegate dev` has its own in `devstack/`."""
