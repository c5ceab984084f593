import click

from replaygate.cli.options import next_step, store_option


@click.command()
@store_option
def command(location: str) -> None:
    """Put a new key in the key file, and make it the only one that opens this store. No token changes."""
    import msgspec

    from replaygate.schemas.keys import key_path, rotating
    from replaygate.schemas.store.store import HEADER_FILE, Store

    store, path = Store(location), key_path()
    with rotating(store.keys, path) as (wrapped, retired):
        store.files.write(HEADER_FILE, msgspec.json.encode(msgspec.structs.replace(store.header, wrapped_key=wrapped)))
    click.echo(f"{path} holds the new key. The old one is in {retired}, for other stores and for backups.")
    next_step("copy the key file to every machine that opens this store.")
