"""`tidegate key`: the keys that encrypt what Temporal keeps."""

import typer

from starter.cli.options import AsJson
from starter.cli.output import note, print_json, say

app = typer.Typer(help="Encrypt what Temporal keeps.", no_args_is_help=True, rich_markup_mode=None)


@app.command()
def create(as_json: AsJson = False) -> None:
    """Print a new key, as a line for the key file. Nothing is saved."""
    from tidegate.config.keyring import Key

    key = Key.create()
    if as_json:
        print_json({"id": key.id, "key": key.entry})
    else:
        note(f"The key {key.id}. Keep a copy: what it encrypts cannot be read without it.")
        say(key.entry)


@app.command("list")
def list_keys(as_json: AsJson = False) -> None:
    """List the ids of the keys that this configuration has, and which one encrypts."""
    from tidegate.config import load_settings
    from tidegate.config.keyring import Keyring

    keyring = Keyring(load_settings())
    keys, first = keyring.keys, keyring.encrypting
    if as_json:
        print_json({"keys": [{"id": key.id, "encrypts": key == first} for key in keys]})
        return
    for key in keys:
        say(f"{key.id}  {'encrypts and decrypts' if key == first else 'decrypts'}")
    if not keys:
        say(f"There is no key in {keyring.source}, so nothing is encrypted.")
