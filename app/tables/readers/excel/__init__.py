"""Excel workbooks: xlsx and xls."""
