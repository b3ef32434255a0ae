"""A MkDocs hook. A link to a file outside docs/ becomes its path, as the site has no such page."""

import posixpath
import re


def on_page_markdown(markdown, page, **_):
    def unlinked(link):
        path = posixpath.normpath(posixpath.join("docs", page.file.src_uri, "..", link[2]))
        if path.startswith("docs/"):
            return link[0]
        return f"`{path}`" if path.endswith(link[1].strip("`")) else f"{link[1]} (`{path}`)"

    return re.sub(r"\[([^\]]+)\]\((\.\./[^)]+)\)", unlinked, markdown)
