"""`update_gitignore` appends only the missing patterns."""

import os

import pytest

from tractline.config.gitignore import update_gitignore

GENERATED = b".tractline/\nwarehouse.duckdb\nsaved/\n"


@pytest.mark.parametrize(
    ("content", "appended"),
    [
        (None, b".env\n" + GENERATED),
        (b"donn\xe9es/", b"\n.env\n" + GENERATED),
        (b"# .env\n.env.local\n", b".env\n" + GENERATED),
        (b".env \r\n", GENERATED),
    ],
)
def test_missing_patterns_are_appended_after_the_existing_lines(tmp_path, content, appended):
    path = tmp_path / ".gitignore"
    if content:
        path.write_bytes(content)
    update_gitignore(tmp_path)
    assert path.read_bytes() == (content or b"") + appended


def test_a_complete_file_is_not_modified(tmp_path):
    path = tmp_path / ".gitignore"
    path.write_bytes(GENERATED + b".env")
    os.utime(path, (0, 0))
    update_gitignore(tmp_path)
    assert path.stat().st_mtime == 0
