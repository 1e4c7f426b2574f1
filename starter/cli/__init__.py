"""The command line. Modules here import heavy code inside commands, so that help is instant."""
