"""`tidegate token` and `key`: people's personal tokens, and the encryption keys."""

from contextlib import suppress
from datetime import timedelta
from typing import TYPE_CHECKING, Annotated

import typer

from starter.cli.output import note, print_json, print_result, say
from starter.cli.shared import AsJson, load_settings, with_catalog
from tidegate.core.errors import BadInput, TidegateError, did_you_mean
from tidegate.core.urns import person_urn

if TYPE_CHECKING:
    from tidegate.store.tokens import PersonalToken, Tokens

token_app = typer.Typer(
    help="Let people prove who they are.", no_args_is_help=True, rich_markup_mode=None
)
key_app = typer.Typer(
    help="Encrypt what Temporal keeps.", no_args_is_help=True, rich_markup_mode=None
)


@token_app.command("create")
def create_token(
    user: Annotated[str, typer.Argument(metavar="USER", help="A DataHub user's name or URN.")],
    expires: Annotated[
        str, typer.Option(metavar="DURATION", help="How long it lasts, such as 12h or 30d.")
    ] = "90d",
    as_json: AsJson = False,
) -> None:
    """Print a new token. It is stored hashed, so it cannot be shown again."""
    urn = person_urn(user, "Give a DataHub user's name or URN.")
    name = urn.removeprefix("urn:li:corpuser:")
    lifetime = _lifetime(expires)
    _require_user(urn)
    token, secret = _tokens().create(urn, lifetime)
    if as_json:
        print_json({**token.model_dump(), "token": secret})
    else:
        note(f"The token {token.id} of {name} ({_term(token)}). It is shown only this once.")
        say(secret)


@token_app.command()
def revoke(
    token_id: Annotated[str, typer.Argument(metavar="ID", help="From `tidegate token list`.")],
    as_json: AsJson = False,
) -> None:
    """End a token, and the browser sessions that were made from it."""
    tokens = _tokens()
    known = {token.id: token for token in tokens.all()}
    if token_id not in known:  # not quoted, since it may be the secret itself
        remedy = did_you_mean(token_id, known, "`tidegate token list` shows the ids.")
        raise BadInput("No token has that id.", remedy)
    tokens.revoke(token_id)
    text = f"The token {token_id} of {known[token_id].principal} is revoked."
    print_result(known[token_id].replace(revoked=True), text, as_json=as_json)


@token_app.command("list")
def list_tokens(as_json: AsJson = False) -> None:
    """List tokens, oldest first."""
    tokens = _tokens().all()
    if as_json:
        print_json({"tokens": [each.model_dump() | {"state": each.state} for each in tokens]})
        return
    for each in tokens:
        made = f"{each.created_at:%Y-%m-%d}"
        say(f"{each.id}  {made}  {each.state:<7}  {each.principal}  ({_term(each)})")
    if not tokens:
        say("No tokens yet. Make one with: tidegate token create USER")


@key_app.command("create")
def create_key(as_json: AsJson = False) -> None:
    """Print a new key, as a line for the key file. Nothing is saved."""
    from tidegate.config.keyring import Key

    key = Key.create()
    if as_json:
        print_json({"id": key.id, "key": key.entry})
    else:
        note(f"The key {key.id}. Keep a copy: what it encrypts cannot be read without it.")
        say(key.entry)


@key_app.command("list")
def list_keys(as_json: AsJson = False) -> None:
    """List the ids of the keys that this configuration has, and which one encrypts."""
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


def _require_user(urn: str) -> None:
    """Refuse a token that could never work. An outage is no reason to: each use checks again."""
    from tidegate.clients.datahub.users import why_barred

    settings = load_settings()
    try:
        bar = with_catalog(settings, lambda catalog: why_barred(catalog.client, urn))
    except TidegateError as error:
        note(f"The token works only for an active DataHub user, which was not checked. {error}")
        return
    if bar:
        raise BadInput(bar)


def _lifetime(written: str) -> timedelta:
    from pydantic import TypeAdapter, ValidationError

    from tidegate.config.base import Duration

    with suppress(ValidationError):
        if not written.strip()[-1:].isdigit():  # a bare 90 would be seconds, and is meant as days
            return TypeAdapter(Duration).validate_python(written)
    raise BadInput(
        f"--expires {written[:40]!r} is no duration of up to ten years.", "Write 12h or 90d, say."
    )


def _term(token: "PersonalToken") -> str:
    return f"until {token.expires_at:%Y-%m-%d %H:%M} UTC" if token.expires_at else "no expiry"


def _tokens() -> "Tokens":
    from tidegate.store import Store

    return Store(load_settings().store_url).tokens
