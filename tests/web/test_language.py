import re
from pathlib import Path

import pytest
from babel.messages.extract import extract_from_dir
from babel.messages.frontend import parse_mapping_cfg
from babel.messages.pofile import read_po

import reprieve.web
from reprieve.web.language import AVAILABLE, negotiate

PACKAGE = Path(reprieve.web.__file__).parent


@pytest.mark.parametrize(
    ("header", "code"),
    [
        ("ja-JP,ja;q=0.9,en;q=0.8", "ja"),
        ("en-GB, ja;q=0.9", "en"),
        ("fr, en;q=0.2, JA ; q=0.7", "ja"),
        ("ja;q=0", "en"),
        ("jam", "en"),
        ("ja;q=high, *", "en"),
        ("", "en"),
    ],
)
def test_the_browsers_preference_decides(header, code):
    assert negotiate(header).code == code


@pytest.mark.parametrize("code", AVAILABLE[1:])
def test_a_catalog_has_every_message_and_keeps_its_placeholders(code):
    def first(message):
        return message[0] if isinstance(message, tuple | list) else message

    with (PACKAGE / "locale/babel.cfg").open() as mapping:
        used = {first(message) for _, _, message, *_ in extract_from_dir(PACKAGE, *parse_mapping_cfg(mapping))}
    with (PACKAGE / f"locale/{code}/LC_MESSAGES/messages.po").open("rb") as file:
        translated = {first(message.id): first(message.string) for message in read_po(file) if message.id}
    assert translated.keys() == used and len(used) > 100
    for source, text in translated.items():
        assert text and set(re.findall(r"%\S*?s", text)) == set(re.findall(r"%\S*?s", source)), source
