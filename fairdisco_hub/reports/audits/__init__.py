"""An audit or a comparison as text, as a page and as DataFrames."""
