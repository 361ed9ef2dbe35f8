"""Keep commands from writing over a project's inputs and state."""

import glob
import re
from collections.abc import Iterable
from pathlib import Path

from tractline.config.project import STATE_DIRECTORY, WAREHOUSE_FILE, load_project
from tractline.config.schema import PROJECT_FILE
from tractline.errors import TractlineError
from tractline.paths import matches_pattern
from tractline.text import decode_text


def validate_output_paths(directory: Path, paths: Iterable[Path], sources: Iterable[str]) -> None:
    """Raise if one of `paths` is reserved, is an input of the project in `directory`, or would become one.

    `sources` are the files and URLs that the published results were computed from.
    """
    try:
        patterns = load_project(directory).config.list_user_files()
    except TractlineError:
        # In an invalid project file, any quoted string may be a path.
        text = decode_text((directory / PROJECT_FILE).read_bytes())
        patterns = re.findall(r'(?<=")[^"\n\0]+(?=")|(?<=\')[^\'\n\0]+(?=\')', text)
    patterns += [glob.escape(source) for source in sources if "://" not in source]
    for path in paths:
        if any(matches_pattern(directory, name, path) for name in (WAREHOUSE_FILE, STATE_DIRECTORY)):
            raise TractlineError(f"{path} is one of Tractline's own files. Choose another path.")
        for pattern in dict.fromkeys([PROJECT_FILE, ".env", ".gitignore", "saved", *patterns]):
            if matches_pattern(directory, pattern, path):
                raise TractlineError(f'{path} matches "{pattern}", which belongs to the project. Choose another path.')
