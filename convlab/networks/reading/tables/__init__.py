"""Layer tables, as spreadsheets save them. Start at `table.py`."""
