"""The page's own files. Only those found at start-up are served, so no path is ever opened."""

from pathlib import Path

from fastapi import HTTPException, Response

_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}


class Folder:
    def __init__(self, name: str) -> None:
        self._files = {
            path.name: (path.read_bytes(), _TYPES[path.suffix])
            for path in (Path(__file__).parent / name).iterdir()
            if path.suffix in _TYPES
        }

    def serve(self, name: str) -> Response:
        if name not in self._files:
            raise HTTPException(404, "There is no such file.")
        content, media_type = self._files[name]
        return Response(content, media_type=media_type)
