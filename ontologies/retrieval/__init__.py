"""Finding things by words, vectors and links. The index is derived data, and follows the journal."""
