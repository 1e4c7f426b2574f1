"""Small, strict stand-ins for the services that cannot run without Docker or an account."""
