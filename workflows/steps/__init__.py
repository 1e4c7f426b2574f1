"""The steps that workflows are made of. Only phases and controls are for one kind."""
