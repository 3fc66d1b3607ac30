"""The sizes at which a collection changes how it works. None of them is stored."""

from one_jax import settings

MAX_EXACT_IMAGES = settings.MAX_EXACT_IMAGES
# Above this, a refit reads the photos again.
MAX_IMAGES_WITH_DESCRIPTORS = 20_000
# The models are fitted to a sample of this many.
FITTED_IMAGES = 8192
# They are refitted when this share of the collection has come or gone. PQ is slow to train.
EXACT_REFIT_SHARE, QUANTIZED_REFIT_SHARE = 0.1, 0.5

# Described images are committed when either is reached.
COMMIT_SECONDS = 30
CHUNK_BYTES = 2**23
# Processes share out photos in batches that fill this many calls of the backbone.
SHARED_CALLS = 16

# Two shots from one spot can differ by as little as 0.06.
DUPLICATE_THRESHOLD = 0.05
EVALUATED_IMAGES = 10_000
