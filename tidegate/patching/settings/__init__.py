"""Settings of tools that tidegate does not know: checks, contracts, loaders, dashboards."""
