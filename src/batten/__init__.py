"""Find the equation in a table of data: exact, fast and honest about the error.

The names in `__all__` are the public interface, and `__init__.pyi` lists them. Submodules are private and may change.
"""

import lazy_loader

from batten.version import VERSION

__version__ = VERSION
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
