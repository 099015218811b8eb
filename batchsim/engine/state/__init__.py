"""What lanes hold: fields, storage, spaces, random streams and snapshots."""
