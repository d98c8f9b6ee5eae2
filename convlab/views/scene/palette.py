"""The one palette. Pictures name their colours, and the theme decides what the names mean.

The tensors' colours are Okabe and Ito's, and the series are based on Paul Tol's muted scheme: both
were chosen to stay apart for colour-blind readers. A gradient takes the colour of its tensor.
"""

_COLOURS = {  # name: (light, dark)
    "paper": ("#ffffff", "#111111"),
    "ink": ("#1c2128", "#f0f2f4"),
    "muted": ("#59636e", "#a9b1ba"),
    "rule": ("#d3d8de", "#3b4148"),
    "wire": ("#aab2bb", "#6e7782"),
    "input": ("#0072b2", "#56b4e9"),
    "kernel": ("#e69f00", "#f0b030"),
    "output": ("#009e73", "#1fc596"),
    "error": ("#c43c00", "#ff7f50"),
    "accent": ("#b8578f", "#e099c2"),
    "exchange": ("#aa4498", "#d77fc8"),
    "compute": ("#332289", "#9c90f0"),
    "reduce": ("#999934", "#d6d66a"),
    "series0": ("#332288", "#9c90f0"),
    "series1": ("#ddcc77", "#eedd88"),
    "series2": ("#cc6677", "#ee8899"),
    "series3": ("#88ccee", "#99ddff"),
    "series4": ("#117733", "#4aa564"),
    "series5": ("#aa4499", "#c060b0"),
    "series6": ("#44aa99", "#66ccbb"),
    "series7": ("#882255", "#b04a6a"),
}
THEMES = {
    theme: {name: pair[which] for name, pair in _COLOURS.items()}
    for which, theme in enumerate(("light", "dark"))
}
# For things that only need telling apart, such as tiles.
SERIES = tuple(name for name in _COLOURS if name.startswith("series"))

# How much of its colour a cell takes: at rest, when lit, and beyond which ink is hard to read.
RESTING, LIT, DEEP = 0.2, 0.6, 0.7

_DARK_PAGES = '[data-jp-theme-light="false"], [data-theme="dark"], .theme-dark, .vscode-dark'


def css_variables() -> str:
    """Both themes as CSS, so that a live picture follows the page without asking the kernel."""
    light, dark = (
        " ".join(f"--cl-{name}: {colour};" for name, colour in colours.items())
        for colours in THEMES.values()
    )
    return (
        f".convlab {{ {light} --cl-lit: {LIT}; }}\n"
        f":is({_DARK_PAGES}) .convlab {{ {dark} color-scheme: dark; }}\n"
    )
