"""JSON decoders that also take what Python's `json.dump` writes: NaN, Infinity, numbers as text.

A clean text is parsed once. Only after a failure are NaN and Infinity put in quotes.
"""

import re
from collections.abc import Callable
from typing import Any, TypeVar

import msgspec
from msgspec import Raw

Decoded = TypeVar("Decoded")
Record = dict[str, Any]  # values that cpb does not change stay as unparsed JSON

# The needless escape tells these from a file's own "NaN", so that quoting can be undone.
_QUOTED = {b"NaN": rb'"\u004eaN"', b"Infinity": rb'"\u0049nf"', b"-Infinity": rb'"-\u0049nf"'}
_UP_TO_NON_FINITE = re.compile(
    rb'((?:[^"NI-]++|"(?:[^"\\]++|\\.)*+"?|-(?!Infinity))*+)(NaN|-?Infinity)?', re.S
)
# Scalabel's coordinates stay, so that they are refused as not finite.
_NON_FINITE_FIELD = re.compile(rb'(?<!"[xy][12]"):\s*"-?\\u004(?:eaN|9nf)"')
BYTE_OFFSET = re.compile(r" \(byte (\d+)\)$")


def value_decoder(shape: type[Decoded]) -> Callable[[Any], Decoded]:
    """Decodes to `shape`, with numbers as text read as numbers, and a NaN field as null."""
    decode = msgspec.json.Decoder(shape, strict=False).decode
    return _with_fallback(decode, lambda quoted: decode(_NON_FINITE_FIELD.sub(b":null", quoted)))


def raw_decoder(shape: type[Decoded]) -> Callable[[Any], Decoded]:
    """Decodes to lists and dictionaries of `Raw`, which keep the bytes of the file."""
    decode = msgspec.json.Decoder(shape).decode
    return _with_fallback(decode, lambda quoted: _unquote_values(decode(quoted)))


def _with_fallback(
    decode: Callable[[Any], Decoded], decode_quoted: Callable[[bytes], Decoded]
) -> Callable[[Any], Decoded]:
    def decode_any(text: Any) -> Decoded:
        try:
            return decode(text)
        except msgspec.DecodeError as fault:
            offset = BYTE_OFFSET.search(str(fault))
            start = int(offset[1]) if offset else 0
            near = bytes(memoryview(text)[max(start - 1, 0) : start + 4])
            if not offset or not (b"NaN" in near or b"Inf" in near):
                raise
        return decode_quoted(_quote_non_finite(text))

    return decode_any


def _quote_non_finite(text: Any) -> bytes:
    quoted = _UP_TO_NON_FINITE.sub(lambda found: found[1] + _QUOTED.get(found[2], b""), bytes(text))
    try:
        msgspec.json.decode(quoted, type=Raw)
    except msgspec.DecodeError as fault:  # another fault, whose place the quotes have moved
        message = BYTE_OFFSET.sub(
            lambda offset: f" (byte {len(_unquote(quoted[: int(offset[1])]))})", str(fault)
        )
        raise msgspec.DecodeError(message) from None
    return quoted


def _unquote(text: bytes) -> bytes:
    for bare, quoted in _QUOTED.items():
        text = text.replace(quoted, bare)
    return text


def _unquote_values(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _unquote_values(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_unquote_values(item) for item in value]
    return Raw(_unquote(bytes(value)))


decode_value: Callable[[Any], Any] = value_decoder(Any)
open_record = raw_decoder(dict[str, Raw])
open_records = raw_decoder(list[dict[str, Raw]])
raw_records = raw_decoder(list[Raw])
