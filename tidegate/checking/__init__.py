"""What a diff changes in the tables that it defines, and whom that breaks."""
