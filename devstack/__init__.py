"""The local stack, the stand-ins and the demo."""
