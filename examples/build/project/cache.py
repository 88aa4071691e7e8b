class Cache:
    """Keeps the newest entries."""

    def __init__(self, size):
        self.size, self.entries = size, {}

    def put(self, key, value):
        self.entries[key] = value
        if len(self.entries) > self.size:
            del self.entries[next(iter(self.entries))]
