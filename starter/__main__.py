"""`python -m starter` is the `tidegate` command."""

from starter.cli.app import main

if __name__ == "__main__":
    main()
