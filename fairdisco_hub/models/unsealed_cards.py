"""Cards from the releases that wrote no seal, c007734 and 872c28b, get one as they are read.

A line of such a card was generated if it is made up of those releases' phrases, which unsealed_cards.txt
lists and which never change, of text from the model's own JSON files, and of figures.
"""

import html
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from fairdisco_hub import limits
from fairdisco_hub.errors import FairDiscoError
from fairdisco_hub.models.card_edits import Card, is_card, is_sealed
from fairdisco_hub.models.guards import CONFIG
from fairdisco_hub.reports.card import CARD_FILE

Phrase = tuple[str, ...]

_GENERATED_METADATA = (
    *("library_name", "pipeline_tag", "base_model", "model-index"),
    *("license", "license_name", "license_link"),
)
_GENERATED_TAGS = ("fairdisco", "dermatology", "skin-type-audit", "timm", "transformers")
_INFERRED = " (inferred) -->"
_LISTS = ("|", "#", "- **")
# What a card says that the model's files do not: where it is loaded from, and a publisher's licence.
_PLACE = re.compile(r'(from_pretrained\(|create_model\(|model=)"[^"]*"')
_LICENCE = re.compile(r"(?<=^The weights are under )[a-z0-9.-]+")


def read_card(folder: Path) -> bytes:
    """Read the README in a model's folder, with a seal if it is a card of ours. Empty if there is none."""
    if not (path := folder / CARD_FILE).is_file():
        return b""
    limits.check_size(path, limits.RECORD_BYTES, "model card")
    readme = path.read_bytes()
    if is_sealed(readme) or not is_card(readme) or not (folder / CONFIG).is_file():
        return readme
    card = Card.parse(readme)
    try:
        entries = card.entries()
    except FairDiscoError:  # The model loads all the same. Writing its card is refused.
        entries = []
    phrases = _released_phrases() | {split_words(text) for text in _stored_texts(folder)}
    card.set_seal(
        [
            (name, value)
            for name, value in entries
            if name in _GENERATED_METADATA or (name == "tags" and value in _GENERATED_TAGS)
        ],
        [line for line in card.lines if _is_made_of(phrases, line)],
    )
    card.seal = card.seal.replace(" -->", _INFERRED)
    return card.encode()


def drop_inferred_seal(card: bytes) -> bytes:
    """Give a card as its release wrote it, so that saving an unchanged model changes no file."""
    return b"".join(
        line for line in card.splitlines(keepends=True) if not line.endswith(f"{_INFERRED}\n".encode())
    )


def split_words(text: str) -> Phrase:
    """Take its words alone, so that figures, punctuation and Markdown's escapes count for nothing."""
    return tuple(re.findall(r"[^\W\d_]+", html.unescape(text).lower()))


@cache
def _released_phrases() -> frozenset[Phrase]:
    listed = Path(__file__).with_suffix(".txt").read_text(encoding="utf-8")
    return frozenset(map(split_words, listed.splitlines()))


def _stored_texts(folder: Path) -> Iterator[str]:
    for path in [folder / CONFIG, *folder.glob("fairdisco/*.json")]:
        with suppress(ValueError, RecursionError):  # Whoever needs a damaged file reports it.
            if path.stat().st_size <= limits.RECORD_BYTES:
                yield from _texts_in(json.loads(path.read_bytes()))


def _texts_in(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in [*value, *value.values()] if isinstance(value, dict) else value:
            yield from _texts_in(item)
    else:
        yield from str(value).splitlines()


def _is_made_of(phrases: frozenset[Phrase], line: str) -> bool:
    words = split_words(_LICENCE.sub("", _PLACE.sub(r"\1", line)))
    if not line.startswith(_LISTS) and all((word,) in _released_phrases() for word in words):
        return not words or words in phrases  # Such words also make a user's "No T6 in training data".
    reached = {0}
    for start in range(len(words)):
        if start in reached:
            reached |= {end for end in range(start + 1, len(words) + 1) if words[start:end] in phrases}
    return len(words) in reached
