import unittest

from cache import Cache


class CacheTest(unittest.TestCase):
    def test_the_oldest_entry_goes(self):
        cache = Cache(2)
        for key in "abc":
            cache.put(key, 0)
        self.assertEqual(list(cache.entries), ["b", "c"])
