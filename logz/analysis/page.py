"""A self-contained HTML page. Everything that goes in is text, and is escaped here."""

import base64
import io
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from html import escape
from pathlib import Path

from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from logz.analysis.drawing import SIZE, NothingToPlotError
from logz.diagnostics import InputError
from logz.io.disk import write_file

# How a later report recognises an earlier one.
_START = '<!DOCTYPE html>\n<html lang="en">\n<meta name="generator" content="logz report">\n'
_HEAD = """<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
      content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<style>
body { font: 16px/1.5 system-ui, sans-serif; color: #1c2226; background: #fff;
       max-width: 54rem; margin: 2rem auto; padding: 0 1rem; }
h1, p { overflow-wrap: anywhere; } td { overflow-wrap: break-word; }
h1 { font-size: 1.6rem; } h2 { font-size: 1.2rem; margin-top: 2.2rem; }
table { display: block; overflow-x: auto; border-collapse: collapse;
        font-size: .9rem; font-variant-numeric: tabular-nums; }
th, td { text-align: left; vertical-align: top; padding: .25rem 1.2rem .25rem 0;
         border-bottom: 1px solid #dde2e6; }
figure { margin: 1.5rem 0; } img { max-width: 100%; }
.detailed { overflow-x: auto; } .detailed img { min-width: 36rem; }
figcaption { color: #505a62; font-size: .9rem; }
.answer { border-left: 4px solid #0072b2; background: #eef5fa; padding: .5rem .8rem; }
summary { font-size: 1.2rem; font-weight: bold; margin-top: 1.4rem; cursor: pointer; }
.warning { border-left: 4px solid #d55e00; background: #fdf1e8; padding: .5rem .8rem; }
</style>
"""


class Page:
    """The parts of a page, in order."""

    def __init__(self, title: str) -> None:
        self._parts = [_START + _HEAD, _tag("title", title), _tag("h1", title)]

    def heading(self, text: str) -> None:
        """Start a section."""
        self._parts.append(_tag("h2", text))

    def text(self, text: str) -> None:
        """Add a paragraph."""
        self._parts.append(_tag("p", text))

    def warning(self, name: str, text: str) -> None:
        """Add a paragraph that stands out."""
        self._parts.append(f'<p class="warning">{_tag("strong", name)} {escape(text)}</p>')

    def answer(self, question: str, text: str) -> None:
        """Add a question with its answer."""
        self._parts.append(f'<p class="answer">{_tag("strong", question)} {escape(text)}</p>')

    @contextmanager
    def folded(self, title: str) -> Iterator[None]:
        """Fold away what is added meanwhile, if anything is."""
        start = len(self._parts)
        yield
        if len(self._parts) > start:
            self._parts.insert(start, f"<details>{_tag('summary', title)}")
            self._parts.append("</details>")

    def table(self, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
        """Add a table."""
        lines = ["".join(_tag("th", cell) for cell in header)]
        lines += ["".join(_tag("td", cell) for cell in row) for row in rows]
        self._parts += ["<table>", *(f"<tr>{line}</tr>" for line in lines), "</table>"]

    @contextmanager
    def figure(
        self, name: str, caption: str, size: tuple[float, float] = SIZE, detailed: bool = False
    ) -> Iterator[Figure]:
        """Add what is drawn meanwhile, unless there is nothing to plot.

        On a narrow screen, a `detailed` picture scrolls instead of shrinking.
        """
        try:
            yield (figure := Figure(size, dpi=115, layout="constrained"))
        except NothingToPlotError:
            return
        # savefig would draw it once more, only to lay it out.
        FigureCanvasAgg(figure).print_png(png := io.BytesIO(), metadata={"Software": None})
        source = f"data:image/png;base64,{base64.b64encode(png.getvalue()).decode()}"
        image = f'<img alt="{escape(name)}" src="{source}">'
        image = f'<div class="detailed" tabindex="0">{image}</div>' if detailed else image
        self._parts.append(
            f"<figure>{image}\n"
            f"<figcaption>{_tag('strong', name + '.')} {escape(caption)}</figcaption></figure>"
        )

    def save(self, path: Path) -> None:
        """Write the page, so that `path` holds either all of it or what it held before."""
        # A path that is not valid Unicode must not cost the whole page.
        write_file(path, "\n".join([*self._parts, "</html>\n"]).encode(errors="replace"))


def is_report(path: Path) -> bool:
    """Say whether logz made the page at this path."""
    if path.is_file():
        with suppress(OSError), open(path, "rb") as file:
            return file.read(len(_START)) == _START.encode()
    return False


def check_target(path: Path, overwrite: bool) -> None:
    """Refuse to replace anything but an earlier report, unless told to."""
    if path.exists() and not (overwrite or is_report(path)):
        raise InputError(f"{path} exists, and is not a report of logz. Choose another name.")


def _tag(name: str, text: object) -> str:
    return f"<{name}>{escape(str(text))}</{name}>"
