"""Several views of one anatomy: where they lie in each other, and their poses solved together."""
