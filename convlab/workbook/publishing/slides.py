"""A chapter as a deck of slides: one HTML file that needs no network."""

import re
from collections.abc import Iterator
from pathlib import Path

from jinja2 import Template
from nbconvert.filters import markdown2html_mistune
from nbformat import NotebookNode
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import PythonLexer

from convlab.views.render.canvas import PAGE_ASSETS
from convlab.workbook.publishing.chapter import Chapter, outputs_as_html

CODE_STYLES = {"light": "default", "dark": "github-dark"}


def deck(chapter: Chapter) -> bytes:
    slides: list[list[str]] = [[]]
    for cell in chapter.cells:
        slide_type = cell.metadata["slideshow"]["slide_type"]
        if slide_type in ("skip", "notes"):
            continue
        if slide_type.endswith("slide"):
            slides.append([])
        for position, part in enumerate(_parts(cell)):
            if position and re.match(r"<h[123]", part):  # text can end one topic and start the next
                slides.append([])
            is_fragment = slide_type == "fragment"
            slides[-1].append(f'<div class="fragment">{part}</div>' if is_fragment else part)
    template = Template(Path(__file__).with_suffix(".html").read_text("utf-8"), autoescape=True)
    colours = (
        HtmlFormatter(style=style).get_token_style_defs(f'[data-theme="{theme}"] .highlight')
        for theme, style in CODE_STYLES.items()
    )
    return template.render(
        title=chapter.title,
        slides=filter(None, slides),
        code_colours="\n".join(rule for rules in colours for rule in rules),
        pictures=PAGE_ASSETS,
    ).encode()


def _parts(cell: NotebookNode) -> Iterator[str]:
    if cell.cell_type == "markdown":
        # A deck stands alone, so a link to another file of the course would lead nowhere.
        text = re.sub(
            r"(?<!!)\[([^\]]+)\]\((?!https?:)[^)\s]+\.(ipynb|md)[^)]*\)", r"\1", cell.source
        )
        yield from filter(None, re.split(r"(?=<h[123])", markdown2html_mistune(text)))
    elif cell.cell_type == "code":
        yield highlight(cell.source, PythonLexer(), HtmlFormatter())
        yield from outputs_as_html(cell)
