"""A process in which a crash or a hang costs only one graph."""

import multiprocessing
import signal

SECONDS = 120


class Died(Exception):
    pass


def serve(pipe, other_end):
    # So that it ends when its parent is killed.
    other_end.close()
    while True:
        try:
            function, arguments = pipe.recv()
        except EOFError:
            return
        try:
            pipe.send(function(*arguments))
        except Exception as error:  # The oracles' errors have no base class of their own, and do not all pickle.
            pipe.send(RuntimeError(f"{type(error).__name__}: {error}"))


class Worker:
    """It lasts from one graph to the next, as a server's process does."""

    def __init__(self):
        self._process = None

    def __call__(self, function, *arguments):
        """Raises `Died`, or a `RuntimeError` for what the function raised."""
        if self._process is None:
            self._pipe, theirs = multiprocessing.Pipe()
            context = multiprocessing.get_context("fork")
            self._process = context.Process(target=serve, args=(theirs, self._pipe), daemon=True)
            self._process.start()
            theirs.close()
        self._pipe.send((function, arguments))
        if not self._pipe.poll(SECONDS):
            self.stop()
            raise Died(f"no answer in {SECONDS} s")
        try:
            answer = self._pipe.recv()
        except EOFError:
            status = self.stop()
            raise Died(signal.Signals(-status).name if status < 0 else f"exit status {status}") from None
        if isinstance(answer, RuntimeError):
            raise answer
        return answer

    def stop(self):
        process, self._process = self._process, None
        process.kill()
        process.join()
        return process.exitcode
