"""What lanes hold: fields, storage, spaces, random streams and snapshots.

Other packages may use `observations`, `seeds`, `snapshots`, `resets.read_mask`, and
`fields.Uniform`.
"""
