# SPDX-License-Identifier: GPL-2.0-or-later
"""The check of the manual's links finds those that lead nowhere, and no others."""

import tempfile
import unittest
from pathlib import Path

from harness import doc_links

PAGE = """# Top
[a](#top) [b](other.md#the-daemons-socket) [c](https://example.org/x)
[d](gone.md) [e](other.md#a-comment) [f](#bottom)
"""
OTHER = "## The daemon's `socket`\n```sh\n# a comment\n```\n"


class DocLinks(unittest.TestCase):
    def test_missing_files_and_headings(self):
        with tempfile.TemporaryDirectory() as folder:
            page = Path(folder, "page.md")
            page.write_text(PAGE)
            page.with_name("other.md").write_text(OTHER)
            found = list(doc_links.broken(page))
        self.assertEqual(found, ["gone.md", "other.md#a-comment", "#bottom"])
