"""What makes a proposed change safe to carry out."""
