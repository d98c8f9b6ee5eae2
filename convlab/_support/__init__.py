"""Plumbing that knows nothing of convolutions: errors, validation, wording, files and limits."""

from convlab._support.drawing import Drawable
from convlab._support.errors import ConvLabError, ConvLabWarning, one_of, refusals_at
from convlab._support.files import notebooks_folder, read_bytes, read_text, write_file, write_output
from convlab._support.grouping import grouped
from convlab._support.validation import flag, is_list, require, require_memory, whole_number
from convlab._support.wording import counted, figures_of, readable_bytes, some
