"""An index on disk: its catalog, its segments and its one writer. It knows no maths."""
