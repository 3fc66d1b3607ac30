"""Image classification and retrieval with no training, in JAX.

Names are imported on first use, so that `import one_jax` is instant and touches no device.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
