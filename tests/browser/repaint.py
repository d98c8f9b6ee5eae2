"""Time a widget from a key press to its new frame, for notebooks/benchmarks/widgets.ipynb."""

import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.browser.lab import running_lab

CONTROLS = "[role=slider], select, input[type=checkbox], .widget-toggle-buttons"
QUIET_MILLISECONDS = 600
LAST_FRAME_MILLISECONDS = 200  # for the browser to paint what the kernel sent before it fell idle
MENU_UP, MENU_DOWN = "Space ArrowUp Enter", "Space ArrowDown Enter"
BACK = {"ArrowRight": "ArrowLeft", MENU_DOWN: MENU_UP}
BACK |= {back: forward for forward, back in BACK.items()}

# The browser's own clock, from the key's event until the frame with the new picture is painted.
# Buttons act when the key comes up, so the time between down and up is counted against us.
# Every repaint ends by setting the drawing's label, whether or not that has changed.
# An open menu keeps its keys from the page, so there the clock starts when the choice is made.
STOPWATCH = """output => {
    let pressed;
    const start = event => { pressed = event.timeStamp; };
    addEventListener("keydown", start, {capture: true, once: true});
    for (const menu of output.querySelectorAll("select")) menu.oninput = start;
    window.watcher?.disconnect();
    window.painted = [];
    window.repainted = new Promise(done => {
        window.watcher = new MutationObserver(() => requestAnimationFrame(() => setTimeout(() => {
            done(window.painted.push(performance.now() - pressed));
        })));
        for (const part of output.querySelectorAll(".cl-drawing, .cl-problem")) {
            window.watcher.observe(part, {childList: true, attributeFilter: ["aria-label"]});
        }
    });
}"""
WAIT = """patience => Promise.race([
    window.repainted, new Promise(done => setTimeout(done, patience)),
])"""


def measure(calls, presses, checkout=""):
    """For each call of `cl.views`, a dict for each press. Its controls share the `presses`.

    With a `checkout`, it is that copy of convlab that is timed, on the widgets that it has.
    """

    def measure_all():
        with tempfile.TemporaryDirectory() as scratch, running_lab(Path(scratch)) as lab:
            path = [str(Path(checkout).resolve())] if checkout else []
            lab.run([f"import sys\nsys.path[:0] = {path}\nimport convlab as cl"])
            names = lab.evaluate("' '.join(cl.views.__all__)").strip("'").split()
            known = (call for call in calls if call.partition("(")[0] in names)
            return {call: list(_measure_widget(lab, call, presses)) for call in known}

    with ThreadPoolExecutor(1) as thread:  # Playwright cannot share a kernel's event loop
        return thread.submit(measure_all).result()


def _measure_widget(lab, call, presses):
    lab.page.evaluate(
        "code => window.jupyterapp.shell.currentWidget.model.cells.get(0)"
        ".sharedModel.setSource(code)",
        f"cl.clear_plan_cache()\nwidget = cl.views.{call}\nwidget",
    )
    lab.run()
    output = lab.output("widget = ")
    controls = output.locator(CONTROLS).all()
    controls = [each for each in controls if each.is_visible() and each.is_enabled()]
    for control in controls:
        label = control.evaluate("node => node.closest(':has(> label)').innerText")
        for target, keys in _moves(control)[: max(1, presses // len(controls))]:
            frames = _press(lab, output, target, keys)
            refused = bool(output.locator(".cl-problem").text_content())
            name = label.strip().partition("\n")[0]
            yield {"control": name, "frames_ms": frames, "refused": refused}
            if refused:  # go back, so that the next control starts from settings that work
                _press(lab, output, target, BACK.get(keys, keys))
            if refused or not frames:
                break


def _moves(control):
    """Presses that each reach a new setting. Going back would only time a cached plan."""
    if control.get_attribute("role") == "slider":
        now, lowest, highest = (
            float(control.get_attribute(f"aria-value{end}")) for end in ("now", "min", "max")
        )
        return _away(control, now - lowest, highest - now, "ArrowLeft", "ArrowRight")
    if control.get_attribute("type") == "checkbox":
        return [(control, "Space")]
    if options := control.locator("option").count():
        now = control.evaluate("menu => menu.selectedIndex")
        return _away(control, now, options - 1 - now, MENU_UP, MENU_DOWN)
    buttons = control.locator("button").all()
    return [(each, "Space") for each in buttons if "mod-active" not in each.get_attribute("class")]


def _away(control, before, after, back, forward):
    return [(control, forward if after >= before else back)] * int(max(before, after))


def _press(lab, output, target, keys):
    """When each new frame was painted. Some widgets show a partial result before the whole."""
    target.focus()
    output.evaluate(STOPWATCH)
    for key in keys.split():
        lab.page.keyboard.press(key)
    lab.page.evaluate(WAIT, QUIET_MILLISECONDS)
    lab.evaluate("None")  # waits for the kernel, so that a slow repaint is not taken for none
    lab.page.wait_for_timeout(LAST_FRAME_MILLISECONDS)
    return lab.page.evaluate("window.painted")
