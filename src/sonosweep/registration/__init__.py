"""A part's place in a full image: searches, similarity, refinement, verdict."""
