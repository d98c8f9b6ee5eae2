"""A sweep's results, opened where they were made."""

from base64 import b64encode

import nbformat

from convlab.conv.operations import OPERATIONS
from convlab.views.render import still
from convlab.workbook.sweep.grid import Sweep
from convlab.workbook.sweep.jobs import Outcome, Packer, store
from convlab.workbook.sweep.summary import PAGE, Summary, report_page
from tests.workbook.sweeps import write_sweep

FIGURES = ("cycles", "simulated_cycles", "share_of_peak", "temp_bytes")
RESULT = {name: dict.fromkeys(OPERATIONS, 1_234_567) for name in FIGURES} | {"fits": True}


def stored_sweep(folder, output):
    grid = {"tiles": [4, 8], "options.partialsType": ["half"]}
    sweep = Sweep(write_sweep(folder, notebook="layer", grid=grid))
    jobs, records = Packer(sweep, output).jobs(), {}
    png = b64encode(still.png(Summary(sweep, jobs, {}).plot(), "light")).decode()
    outputs = [nbformat.v4.new_output("display_data", {"image/png": png})]
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(outputs=outputs)])
    for job in jobs:
        files = {PAGE: report_page(notebook, job.title, job.parameters, "")}
        records[job.key] = store(output, job, Outcome("ok", result=RESULT, files=files))
    Summary(sweep, jobs, records).write(output)


def test_the_index_needs_no_other_file_in_jupyterlab_and_links_elsewhere(lab, tmp_path):
    stored_sweep(tmp_path, lab.folder / "results")
    size = lab.page.viewport_size
    lab.page.set_viewport_size({"width": 1280, "height": 720})
    try:
        lab.command("docmanager:open", path="results/index.html")
        index = lab.page.frame_locator(".jp-HTMLViewer iframe")
        fits = index.get_by_role("columnheader", name="fits").bounding_box()
        assert fits["x"] + fits["width"] < 1000 and fits["y"] < 720
        widths = "tables => tables.every(table => table.scrollWidth <= table.clientWidth)"
        assert index.locator(".wide").evaluate_all(widths)
        assert index.locator("a:visible").count() == 0  # JupyterLab would answer them with 403
        index.locator("summary").last.press("Enter")
        shown = index.locator("img:visible").evaluate_all("all => all.map(i => i.naturalWidth > 0)")
        assert shown == [True, True]  # the plot, and the opened report's picture
    finally:
        lab.page.set_viewport_size(size)

    with lab.page.context.browser.new_page() as tab:
        tab.goto((lab.folder / "results/index.html").as_uri())
        tab.get_by_role("link", name="2", exact=True).first.click()
        tab.wait_for_url("**/report.html")
        assert tab.title() == "Layer report: tiles = 8, options.partialsType = half"
