"""Pictures and HTML pages, returned as bytes and text."""
