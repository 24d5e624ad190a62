"""Track the log partition function of a Boltzmann machine through training.

The public interface is ``logz.__all__``, which ``__init__.pyi`` lists; every submodule is private.
Names load on first use, so that ``logz --help`` does not wait for numba, filterpy or xarray.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
