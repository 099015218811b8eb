"""MT19937. A stream's words are 32 bits wide: the 624 of its key, and then those named below."""

KEY = 624
POSITION = 624
"""Of the next word of the key to be used."""
HAS_SPARE, SPARE = 625, 626
"""Normal variables come in pairs. The one that is left over takes two words."""
IS_UNSEEDED = 628
LENGTH = 629
