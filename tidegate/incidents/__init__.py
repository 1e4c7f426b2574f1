"""The rules of an incident: which controls may be sent, and what a reply proves."""
