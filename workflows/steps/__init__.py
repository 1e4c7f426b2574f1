"""The steps that workflows are made of. Only phases, evidence and controls are for one kind."""
