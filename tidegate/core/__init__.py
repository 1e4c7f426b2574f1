"""What every other package uses: errors, frozen values, names, URNs and text."""
