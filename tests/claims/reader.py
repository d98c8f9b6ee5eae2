"""Run a chapter's cells in this process, which spares a kernel and the drawing of stills."""

import ast
import inspect
import io
import json
import warnings
from contextlib import chdir, redirect_stdout

from convlab.views.showing import picture_of
from tests.chapters import cells_of, is_parameters


class Reader:
    """Someone who has opened a chapter, changed some of its parameters, and chosen Run All."""

    def __init__(self, path, settings=None):
        self.path = path
        self.settings = json.loads(json.dumps(settings or {}))  # lists for tuples, as in papermill
        self.cells = cells_of(path, "code")
        self.names = {"__name__": "__main__", "display": self.display}
        self.outputs = [self.run(cell) for cell in self.cells]

    def run(self, cell):
        """Run one cell, and give the text that it shows."""
        body = ast.parse(cell.source).body
        last = body.pop().value if isinstance(body[-1], ast.Expr) else ast.Constant(None)
        shown = ast.fix_missing_locations(ast.Expression(last))
        with (
            chdir(self.path.parent),
            redirect_stdout(io.StringIO()) as text,
            warnings.catch_warnings(action="error", category=RuntimeWarning),
        ):
            try:
                exec(compile(ast.Module(body, []), self.path.name, "exec"), self.names)
                self.display(eval(compile(shown, self.path.name, "eval"), self.names))
            except Exception as error:
                error.add_note(f"in this cell, with {self.settings or 'the shipped numbers'}:")
                error.add_note(cell.source)
                raise
        if is_parameters(cell):
            assert self.settings.keys() <= self.names.keys(), "a setting is not a parameter"
            self.names.update(self.settings)
        return text.getvalue()

    def display(self, *things):
        for thing in things:
            if picture := picture_of(thing):
                picture.lay_out(with_caption=True)
            if thing is not None:
                print(repr(thing))

    def confirm(self, claim):
        """Call a function on the chapter's variables that its arguments are named after."""
        claim(**{name: self.names[name] for name in inspect.signature(claim).parameters})
