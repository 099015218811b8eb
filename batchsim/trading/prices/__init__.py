"""Price panels: loading, windows and the look-ahead check."""
