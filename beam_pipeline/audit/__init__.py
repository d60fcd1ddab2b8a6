"""`info` and `audit`: what a finished dataset holds, and whether that is good. Nothing here changes its files."""
