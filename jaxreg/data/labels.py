"""Cluster labels as floats: the same in every batch, file and process, with no list of them to share."""

import hashlib
import math
import re

_NUMERAL = re.compile(r"-?(0|[1-9]\d{0,14})(\.\d+)?")
_CODES = (1024 - 64) << 52  # the floats from 2⁶⁴ up


def label_of(text: str) -> float:
    """A plain numeral is its number, as it would be in a typed column. Other text is a hash of 62 bits.

    Hashes lie above 2⁶⁴, apart from the numbers. Among a million, two agree with a chance of 1e-7.
    """
    if _NUMERAL.fullmatch(text):
        return float(text)
    digest = hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=8).digest()
    exponent, fraction = divmod(int.from_bytes(digest) % _CODES, 1 << 52)
    return math.ldexp((1 << 52) + fraction, exponent + 12)
