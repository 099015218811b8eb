"""What only an uncompiled kernel uses: its lanes, and quicker ways to step them and call rules."""
