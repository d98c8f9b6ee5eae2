"""Lets core objects draw themselves in a notebook without depending on Jupyter."""

from typing import Any


class Drawable:
    """A mixin for objects that `convlab.views` knows how to draw."""

    def _repr_mimebundle_(self, **_: Any) -> Any:
        # The only import against the flow of data. It waits until a notebook asks for a picture.
        from convlab.views.showing import mimebundle

        return mimebundle(self)
