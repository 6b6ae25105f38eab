"""What a server does around its models: forking, limiting threads, and sharing a machine with other users."""

import os
import stat
import subprocess
import sys
import textwrap

import pytest

PRELUDE = """
import itertools, os, signal, threading, time
import numpy as np
import pirogue

def compiled(number, **options):
    graph = pirogue.Graph(**options)
    x = graph.input("x", "f32", [None, None])
    return graph.compile({"y": graph.op("tensor.tanh", x @ x * float(number))})

def check(model, number, side):
    (y,) = model.run({"x": np.full((side, side), 0.01, np.float32)})
    assert np.allclose(y, np.tanh(side * number * 1e-4), rtol=1e-3)

def in_child(work):
    if (child := os.fork()) == 0:
        signal.alarm(30)
        work()
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0
"""


def output_of(code, umask=-1, **variables):
    """In a process of its own."""
    command = [sys.executable, "-W", "ignore", "-c", PRELUDE + textwrap.dedent(code)]
    return subprocess.check_output(command, env={**os.environ, **variables}, umask=umask, text=True, timeout=120)


@pytest.mark.parametrize("backend", ["llvm", "onednn"])
def test_a_child_works_though_other_threads_were_compiling(backend):
    code = f"""
        options = dict(backends=["{backend}"], threads=2)
        shared, done = compiled(1, **options), threading.Event()

        def repeat(step):
            for count in itertools.takewhile(lambda _: not done.is_set(), itertools.count(2)):
                step(count)

        steps = lambda n: check(compiled(n, **options), n, 8), lambda n: check(shared, 1, n % 200 + 1)
        threads = [threading.Thread(target=repeat, args=[step]) for step in steps]
        for thread in threads:
            thread.start()
        try:
            for turn in range(8):
                time.sleep(0.013)
                in_child(lambda: (check(compiled(0.5, **options), 0.5, 9), check(shared, 1, 300)))
        finally:
            done.set()
        print("right")
    """
    assert output_of(code, PIROGUE_CACHE_DIR="") == "right\n"


def test_a_child_has_the_state_that_a_running_call_began_with():
    code = """
        graph = pirogue.Graph()
        calls, x = graph.state("calls", np.int64(0)), graph.input("x", "f32", [])
        graph.update(calls, calls + 1)
        model = graph.compile({"y": graph.while_loop(lambda x: x != 0, lambda x: -x, x), "calls": calls})
        model.run({"x": 0})
        interrupt = pirogue.Interrupt()

        def forever():
            try:
                model.run({"x": 1}, interrupt=interrupt)
            except pirogue.Error:
                pass

        threading.Thread(target=forever).start()
        time.sleep(0.1)
        try:
            in_child(lambda: print(model.run({"x": 0})[1], flush=True))
        finally:
            interrupt.set()
    """
    assert output_of(code) == "1\n"


@pytest.mark.parametrize(
    ("variable", "threads", "expected"), [("1", None, 1), ("3", None, 3), ("3,2", None, 3), ("1", 2, 2)]
)
def test_omp_num_threads_is_the_default(variable, threads, expected):
    code = f"""
        before = set(os.listdir("/proc/self/task"))
        check(compiled(1, threads={threads}), 1, 512)
        print(1 + len(set(os.listdir("/proc/self/task")) - before))
    """
    assert int(output_of(code, OMP_NUM_THREADS=variable)) == expected


def test_no_variable_is_set_and_no_openmp_is_loaded():
    code = """
        check(compiled(1, backends=["onednn"], threads=2), 1, 256)
        print(os.system("env | grep -q GOMP") == 0, "/libgomp" in open("/proc/self/maps").read())
    """
    assert output_of(code) == "False False\n"


def test_onednn_is_loaded_only_when_an_op_needs_it():
    code = """
        for options in ({}, {"backends": ["onednn"]}):
            check(compiled(1, **options), 1, 64)
            print("dnnl" in open("/proc/self/maps").read())
    """
    assert output_of(code) == "False\nTrue\n"


class TestBesideOpenMp:
    """The threads of Pirogue's pool are named after it."""

    HOST = """
        import ctypes, glob, sys
        gomp = ctypes.CDLL("libgomp.so.1", ctypes.RTLD_GLOBAL)
        gomp.omp_set_num_threads(2)
        model = compiled(1, backends=["onednn"], threads=2)

        def threads_started_by(work):
            before = set(glob.glob("/proc/self/task/*/comm"))
            work()
            time.sleep(0.1)
            return [open(path).read() == "pirogue\\n" for path in set(glob.glob("/proc/self/task/*/comm")) - before]
    """

    def test_a_global_runtime_does_not_capture_onednn(self):
        assert output_of(self.HOST + "    print(threads_started_by(lambda: check(model, 1, 256)))") == "[True]\n"

    def test_a_call_in_a_parallel_region_uses_one_thread(self):
        code = """
        body = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(lambda _: gomp.omp_get_thread_num() or check(model, 1, 256))
        print(threads_started_by(lambda: gomp.GOMP_parallel(body, None, 2, 0)))
        """
        assert output_of(self.HOST + code) == "[False]\n"

    def test_with_torch_imported_the_main_thread_uses_its_team_and_may_fork(self):
        code = """
        sys.modules["torch"] = type(sys)("torch")
        print(threads_started_by(lambda: check(model, 1, 256)), flush=True)
        in_child(lambda: check(model, 1, 256))
        check(model, 1, 256)
        """
        assert output_of(self.HOST + code) == "[False]\n"


class TestCodeCache:
    @staticmethod
    def entries_after_a_run(cache):
        """By their inodes and times, which a store and a hit both change."""
        output_of("check(compiled(2, backends=['llvm']), 2, 8)", umask=0, PIROGUE_CACHE_DIR=str(cache))
        return {path: (path.stat().st_ino, path.stat().st_mtime_ns) for path in cache.rglob("*.code")}

    @pytest.fixture
    def cache(self, tmp_path):
        return tmp_path / "home/cache"

    def test_it_is_made_private_and_used_again(self, cache, tmp_path):
        first, second = self.entries_after_a_run(cache), self.entries_after_a_run(cache)
        assert first and all(first[path][0] == second[path][0] and first[path] != second[path] for path in first)
        assert {stat.S_IMODE(path.stat().st_mode) for path in tmp_path.rglob("*")} == {0o600, 0o700}

    @pytest.mark.parametrize(("folder", "mode"), [("llvm", 0o770), ("llvm", 0o1777), (".", 0o707)])
    def test_one_that_others_may_write_to_is_left_alone(self, cache, folder, mode):
        entries = self.entries_after_a_run(cache)
        (cache / folder).chmod(mode)
        assert self.entries_after_a_run(cache) == entries

    @pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a folder away")
    @pytest.mark.parametrize("folder", ["llvm", "."])
    def test_anothers_is_left_alone(self, cache, folder):
        entries = self.entries_after_a_run(cache)
        os.chown(cache / folder, 12345, -1)
        assert self.entries_after_a_run(cache) == entries

    def test_an_entry_that_others_may_write_to_is_replaced(self, cache):
        entries = self.entries_after_a_run(cache)
        for path in entries:
            path.chmod(0o666)
        assert all(now[0] != entries[path][0] for path, now in self.entries_after_a_run(cache).items())
