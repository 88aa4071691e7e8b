"""What the runner tells its front."""

from typing import Any

Reporter = Any
