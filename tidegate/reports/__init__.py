"""What a run tells people, as prose that each destination renders in its own way."""
