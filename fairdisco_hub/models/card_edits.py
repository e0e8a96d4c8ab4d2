"""What a user added to a generated card, and how it moves to the next one.

A card is sealed as it is generated: a comment lists a short hash of each generated line and metadata entry.
So whatever else it holds is the user's, however the wording of cards has changed since.

Cards from the releases that wrote no seal, c007734 and 872c28b, get one as they are read. A line of such a
card was generated if it is made up of those releases' phrases, which unsealed_cards.txt lists and which never
change, of text from the model's own JSON files, and of figures.
"""

import hashlib
import html
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from functools import cache
from pathlib import Path
from typing import Any

import yaml

from fairdisco_hub import limits
from fairdisco_hub.errors import FairDiscoError, listing
from fairdisco_hub.files import parse_yaml, read_if_present
from fairdisco_hub.models.guards import CONFIG
from fairdisco_hub.reports.card import CARD_FILE, NOTES_MARK

_SEAL = re.compile(
    r"^<!-- Generated lines: metadata=([0-9a-f]*) text=([0-9a-f]*)"
    r"(?: published=([0-9a-f]+)| \(inferred\))? -->[ \t]*\n?",
    re.MULTILINE,
)
_FRONT_MATTER = re.compile(r"(?ms)^---[ \t]*\n(.*?)^---[ \t]*\n")
_HASH_DIGITS = 4
_REMEDY = (
    "Undo that, and put what you have to say on a line of its own, which is kept. "
    "Or delete the card, and a fresh one is generated."
)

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


@dataclass
class Card:
    """A card of ours in its parts."""

    front_matter: str
    lines: list[str]
    seal: str
    notes: str

    @classmethod
    def parse(cls, card: bytes) -> "Card":
        text = _decode(card)
        seal = _SEAL.search(text)
        closing = NOTES_MARK if NOTES_MARK in text or not seal else seal[0]
        above, _, notes = text.partition(closing)
        above, front_matter = _SEAL.sub("", above), ""
        if found := _FRONT_MATTER.search(above):
            above, front_matter = above[: found.start()] + above[found.end() :], found[1]
        lines = above.removesuffix("\n").split("\n")
        return cls(
            front_matter, lines, seal[0].strip() if seal else "", _SEAL.sub("", notes).removeprefix("\n")
        )

    def encode(self) -> bytes:
        head = [f"---\n{self.front_matter}---"] if self.front_matter else []
        text = "\n".join([*head, *self.lines, self.seal, NOTES_MARK, self.notes])
        return text.encode(errors="surrogateescape")

    def entries(self) -> list[tuple[str, Any]]:
        """List the metadata's names and values, with an entry for each tag."""
        try:
            metadata = dict(parse_yaml(self.front_matter) or {})
        except (yaml.YAMLError, RecursionError, TypeError, ValueError) as error:
            raise FairDiscoError(
                f"The metadata of the model's README.md is not valid YAML: {error}"
            ) from error
        tags = metadata.pop("tags", None) or []
        return [*metadata.items(), *(("tags", tag) for tag in (tags if isinstance(tags, list) else [tags]))]

    def set_seal(self, entries: list[tuple[str, Any]], lines: list[str]) -> None:
        """Declare which of its entries and lines were generated."""
        metadata, text = "".join(map(_hash, entries)), "".join(_hash(line) for line in lines if line.strip())
        self.seal = f"<!-- Generated lines: metadata={metadata} text={text} -->"


@dataclass(frozen=True)
class Passage:
    lines: list[str]
    after: list[str]
    """The generated line that it follows, then the headings above that, the nearest first."""

    @property
    def text(self) -> str:
        return "\n".join(self.lines).strip()


@dataclass
class Edits:
    passages: list[Passage] = field(default_factory=list)
    entries: list[tuple[str, Any]] = field(default_factory=list)
    comments: list[str] = field(default_factory=list)
    notes: str = ""
    removed_lines: int = 0
    """How many generated lines were changed or deleted. Such an edit has no place on another card."""
    removed_entries: int = 0

    @property
    def above_notes(self) -> bool:
        return any([self.passages, self.entries, self.comments, self.removed_lines, self.removed_entries])


def is_card(readme: bytes) -> bool:
    """Tell whether a README began as a card of ours."""
    return NOTES_MARK.encode() in readme or is_sealed(readme)


def is_sealed(card: bytes) -> bool:
    return _SEAL.search(_decode(card)) is not None


def seal_card(generated: bytes) -> bytes:
    card = Card.parse(generated)
    card.set_seal(card.entries(), card.lines)
    return card.encode()


def stamp_published(card: bytes) -> bytes:
    """Add a digest of the whole card, notes and all, by which an edit on the Hub will show."""
    parts = Card.parse(card)
    parts.seal = re.sub(r"( published=\w+)? -->", f" published={_digest_whole(card)} -->", parts.seal)
    return parts.encode()


def is_as_published(card: bytes) -> bool:
    seal = _SEAL.search(_decode(card))
    return seal is not None and seal[3] == _digest_whole(card)


def read_edits(readme: bytes) -> Edits:
    """Read what its owner did to a card. Of one with no seal, only the notes can be told."""
    if not is_card(readme):
        return Edits()
    card = Card.parse(readme)
    if not (seal := _SEAL.match(card.seal)):
        return Edits(notes=card.notes)
    sealed_entries, sealed_lines = (re.findall("." * _HASH_DIGITS, hashes) for hashes in seal.group(1, 2))
    filled = [number for number, line in enumerate(card.lines) if line.strip()]
    matcher = SequenceMatcher(None, [_hash(card.lines[at]) for at in filled], sealed_lines, autojunk=False)
    generated = [at for run in matcher.get_matching_blocks() for at in filled[run.a : run.a + run.size]]
    entries = card.entries()
    values = json.dumps([value for _, value in entries], default=str, ensure_ascii=False)
    comments = re.findall(r"(?m)(?:^|(?<=\s))#.*$", card.front_matter)
    return Edits(
        passages=list(_find_passages(card.lines, generated)),
        entries=[entry for entry in entries if _hash(entry) not in sealed_entries],
        comments=[comment for comment in comments if comment.rstrip("'\"") not in values],
        notes=card.notes,
        removed_lines=len(sealed_lines) - len(generated),
        removed_entries=len(set(sealed_entries) - set(map(_hash, entries))),
    )


def add_edits(sealed: bytes, edits: Edits) -> bytes:
    """Give a card those of the `edits` that it lacks. Edits that it cannot hold are refused."""
    card, present = Card.parse(sealed), read_edits(sealed)
    if edits.removed_lines:
        where = listing((repr(passage.text[:60]) for passage in edits.passages), 3)
        raise FairDiscoError(
            "Generated text in the model's README.md was changed or deleted, and a new card would undo that"
            f"{f' (your lines: {where})' if where else ''}. {_REMEDY}"
        )
    card.front_matter = _merge_front_matter(card, edits)
    texts = {passage.text for passage in present.passages}
    for passage in reversed(edits.passages):
        if passage.text not in texts:
            _insert(card.lines, passage)
    if edits.notes.strip() not in card.notes:
        card.notes = edits.notes  # They may be a later edition of those that it has.
    return card.encode()


def _find_passages(lines: list[str], generated: list[int]) -> Iterator[Passage]:
    headings: list[str] = []
    for start, end in zip([-1, *generated], [*generated, len(lines)], strict=True):
        before = [lines[start].rstrip()] if start >= 0 else []
        if before and before[0].startswith("#"):
            headings = before + headings
        if added := "\n".join(lines[start + 1 : end]).rstrip():
            yield Passage(added.split("\n"), before + headings)


def _insert(lines: list[str], passage: Passage) -> None:
    """Put a passage after the line that it followed, or else under its heading, or else at the top."""
    anchor = next((line for line in passage.after if lines.count(line) == 1), None)
    at = 0 if anchor is None else lines.index(anchor) + 1
    in_place = passage.after[:1] == [anchor]
    lines[at:at] = passage.lines if in_place else ["", passage.text]


def _merge_front_matter(card: Card, edits: Edits) -> str:
    entries = card.entries()
    generated = {name for name, _ in entries} - {"tags"}
    changed = [(name, value) for name, value in edits.entries if name in generated]
    differing = [name for name, value in changed if (name, value) not in entries]
    if differing or edits.removed_entries > len(changed):
        raise FairDiscoError(
            f"Generated metadata in the model's README.md was changed or deleted"
            f"{f' ({listing(differing)})' if differing else ''}, and a new card would undo that. "
            "A licence is given when publishing, with --licence (licence= in Python). "
            "Undo the change, or delete the card, and a fresh one is generated."
        )
    front_matter = card.front_matter
    if added := [entry for entry in edits.entries if entry not in entries]:
        entries += added
        metadata = dict(entries) | {"tags": [value for name, value in entries if name == "tags"]}
        front_matter = yaml.safe_dump(metadata, sort_keys=False, allow_unicode=True)
    comments = dict.fromkeys([*read_edits(card.encode()).comments, *edits.comments])
    return front_matter + "".join(f"{comment}\n" for comment in comments if comment not in front_matter)


def _decode(card: bytes) -> str:
    return card.decode("utf-8-sig", "surrogateescape").replace("\r\n", "\n")


def _hash(item: str | tuple[str, Any]) -> str:
    """Blind to spacing, which editors change unasked."""
    text = " ".join(item.split()) if isinstance(item, str) else yaml.safe_dump(list(item))
    return hashlib.sha256(text.encode(errors="surrogateescape")).hexdigest()[:_HASH_DIGITS]


def _digest_whole(card: bytes) -> str:
    words = _SEAL.sub("", _decode(card)).split()
    return hashlib.sha256(" ".join(words).encode(errors="surrogateescape")).hexdigest()[:16]


def read_card(folder: Path) -> bytes:
    """Read the README in a model's folder, with a seal if it is a card of ours. Empty if there is none."""
    readme = read_if_present(folder / CARD_FILE, "model card") or b""
    if is_sealed(readme) or not is_card(readme) or not (folder / CONFIG).is_file():
        return readme
    card = Card.parse(readme)
    try:
        entries = card.entries()
    except FairDiscoError:  # The model loads all the same. Writing its card is refused.
        entries = []
    phrases = _read_released_phrases() | {_split_words(text) for text in _read_stored_texts(folder)}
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


def _split_words(text: str) -> Phrase:
    """Take its words alone, so that figures, punctuation and Markdown's escapes count for nothing."""
    return tuple(re.findall(r"[^\W\d_]+", html.unescape(text).lower()))


@cache
def _read_released_phrases() -> frozenset[Phrase]:
    listed = Path(__file__).with_name("unsealed_cards.txt").read_text(encoding="utf-8")
    return frozenset(map(_split_words, listed.splitlines()))


def _read_stored_texts(folder: Path) -> Iterator[str]:
    for path in [folder / CONFIG, *folder.glob("fairdisco/*.json")]:
        with suppress(ValueError, RecursionError):  # Whoever needs a damaged file reports it.
            if path.stat().st_size <= limits.RECORD_BYTES:
                yield from _list_texts(json.loads(path.read_bytes()))


def _list_texts(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in [*value, *value.values()] if isinstance(value, dict) else value:
            yield from _list_texts(item)
    else:
        yield from str(value).splitlines()


def _is_made_of(phrases: frozenset[Phrase], line: str) -> bool:
    words = _split_words(_LICENCE.sub("", _PLACE.sub(r"\1", line)))
    if not line.startswith(_LISTS) and all((word,) in _read_released_phrases() for word in words):
        return not words or words in phrases  # Such words also make a user's "No T6 in training data".
    reached = {0}
    for start in range(len(words)):
        if start in reached:
            reached |= {end for end in range(start + 1, len(words) + 1) if words[start:end] in phrases}
    return len(words) in reached
