import fcntl
import threading

from agentchorus.store import locks


def test_one_who_asks_never_passes_for_a_holder(tmp_path, monkeypatch):
    """A second asker is made to hold the lock at each of the first one's looks, and to let go straight after."""
    path, real_flock = str(tmp_path / "seat.lock"), fcntl.flock
    locks.create(path)
    holding, may_let_go, rivals = threading.Semaphore(0), threading.Semaphore(0), []

    def hold_a_moment():
        holding.release()
        may_let_go.acquire()

    def flock(descriptor, operation):
        if threading.current_thread() in rivals or operation != fcntl.LOCK_EX | fcntl.LOCK_NB or len(rivals) == 5:
            return real_flock(descriptor, operation)
        rivals.append(threading.Thread(target=locks.is_shared, args=[path], kwargs={"if_free": hold_a_moment}))
        rivals[-1].start()
        holding.acquire()
        try:
            return real_flock(descriptor, operation)
        finally:
            may_let_go.release()
            rivals[-1].join()

    monkeypatch.setattr(fcntl, "flock", flock)
    assert not locks.is_shared(path) and len(rivals) == 5
    with locks.shared(path):
        assert locks.is_shared(path)
