"""All that differs between `build`, `rebuild` and a dry run. `publisher.Publisher` is the interface."""
