"""What a change must prove, and whether test reports prove it."""
