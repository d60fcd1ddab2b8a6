"""Runs that move only when a test tells them to, so that it can try any interleaving and kill them anywhere."""

import threading


class Killed(BaseException):
    pass


class TakingTurns(threading.Thread):
    """Calls `action` up to its first `pause`. Each `move` takes it to the next. `at_the_end` always follows."""

    def __init__(self, action, at_the_end=lambda: None):
        super().__init__(daemon=True)
        self._action, self._at_the_end = action, at_the_end
        self.result, self.error, self.has_ended = None, None, False
        self._turn, self._paused, self._is_killed = threading.Semaphore(0), threading.Semaphore(0), False
        self.start()
        self._paused.acquire()

    def run(self):
        try:
            self.result = self._action()
        except Killed:
            pass
        except Exception as error:
            self.error = error
        self._at_the_end()
        self.has_ended = True
        self._paused.release()

    def pause(self):
        if not self._is_killed:
            self._paused.release()
            self._turn.acquire()
        if self._is_killed:
            raise Killed

    def move(self, kill=False):
        self._is_killed = kill
        self._turn.release()
        assert self._paused.acquire(timeout=60)


def pause_if_taking_turns():
    if isinstance(run := threading.current_thread(), TakingTurns):
        run.pause()
