"""`sonosweep open`: a server on this computer, and its page. The work is done by `workflows`."""
