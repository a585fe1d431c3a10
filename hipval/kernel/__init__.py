"""`Kernel`: arguments checked, moved and launched."""

from .kernel import Kernel
from .staging import device_for, staged

__all__ = ["Kernel", "device_for", "staged"]
