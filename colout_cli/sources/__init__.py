"""Opening a path as a source, with its reader and its layout."""
