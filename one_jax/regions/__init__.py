"""Where an image's regions lie, and how they are cut or pooled."""
