python3 - <<'END'
import os, sys, tempfile, cache
folder = tempfile.mkdtemp()
for number in range(40):
    cache.store(f"{folder}/{number}", b"")
cache.evict(folder, keep=100)
if (left := len(os.listdir(folder))) != 40:
    sys.exit(f"evict(keep=100) left {left} of 40 entries")
END
