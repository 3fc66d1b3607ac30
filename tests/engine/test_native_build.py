"""The cache of compiled kernels, with a library of one function in their place."""

import logging
import os
import shutil
from types import SimpleNamespace

import pytest

from one_jax.engine.native import build


@pytest.fixture
def cache(tmp_path, monkeypatch, caplog):
    if not shutil.which("c++"):
        pytest.skip("needs a C++ compiler")
    (tmp_path / "kernels.cc").write_text('extern "C" int lanes() { return 4; }')
    monkeypatch.setattr(build, "_SOURCES", tmp_path)
    monkeypatch.setattr(build.platformdirs, "user_cache_path", lambda _: tmp_path / "cache")
    for name in "ONE_JAX_NATIVE", "ONE_JAX_CXXFLAGS":
        monkeypatch.delenv(name, raising=False)
    caplog.set_level(logging.INFO, "one_jax")
    return tmp_path / "cache" / "kernels"


@pytest.fixture
def compiler(tmp_path, monkeypatch):
    """A path with a space, whose script can be replaced."""
    (script := tmp_path / "my c++").write_text('#!/bin/sh\nexec c++ "$@"')
    script.chmod(0o700)
    monkeypatch.setenv("CXX", str(script))
    return script


def new_run(caplog):
    caplog.clear()
    return build.native_build.__wrapped__()


def spoil(cache, harm):
    """Under another name or as a new file, since this process has the old one mapped."""
    [file] = cache.glob("*.so")
    whole = file.read_bytes()
    file.unlink()
    if harm == "foreign":  # Whole, by its digest, but the loader refuses it.
        file.with_name(f"{file.name.partition('-')[0]}-{build._digest(b'ELF')}.so").write_bytes(
            b"ELF"
        )
    else:
        file.write_bytes(whole[: len(whole) // 2 if harm == "cut" else 0])


@pytest.mark.parametrize("harm", ["empty", "cut", "foreign"])
def test_a_library_that_does_not_load_is_rebuilt_with_one_line(cache, compiler, caplog, harm):
    new_run(caplog)
    spoil(cache, harm)
    assert new_run(caplog).library.lanes() == 4
    assert caplog.messages == ["compiling the kernels again, since the kept ones do not load"]
    [kept] = cache.glob("*.so")
    assert kept.stat().st_size > 1000
    compiler.unlink()
    compiler.write_text("#!/bin/sh\nexit 1")
    compiler.chmod(0o700)
    assert (new_run(caplog).library.lanes(), caplog.messages) == (4, [])


def test_without_a_compiler_it_gives_way_to_jax(cache, caplog, monkeypatch):
    monkeypatch.setenv("CXX", "c++")
    new_run(caplog)
    spoil(cache, "empty")
    monkeypatch.setenv("PATH", "")
    assert new_run(caplog).library is None
    [line] = caplog.messages
    assert "JAX runs alone" in line
    shutil.rmtree(cache)
    assert ("no C++ compiler" in new_run(caplog).reason, caplog.messages) == (True, [])


def test_a_failed_compile_is_said_and_tried_again(cache, compiler, caplog):
    working = compiler.read_text()
    compiler.write_text("#!/bin/sh\necho no space left >&2; exit 1")
    for _ in range(2):
        assert new_run(caplog).library is None
        assert "JAX runs alone" in caplog.messages[-1]
    assert caplog.messages[0] == "compiling the kernels again, since the last try failed"
    assert [log.read_text() for log in cache.glob("*.log")] == ["no space left\n"]
    compiler.write_text(working)
    assert (new_run(caplog).library.lanes(), list(cache.glob("*.log"))) == (4, [])


@pytest.mark.skipif(not hasattr(os, "ST_NOEXEC"), reason="needs Linux")
def test_nothing_is_compiled_where_it_could_not_run(cache, caplog, monkeypatch):
    monkeypatch.setattr(build.os, "statvfs", lambda _: SimpleNamespace(f_flag=os.ST_NOEXEC))
    assert ("noexec" in new_run(caplog).reason, list(cache.iterdir())) == (True, [])


def test_a_cache_that_cannot_be_written_is_no_error(cache, caplog):
    cache.parent.touch()
    assert "cannot be compiled" in new_run(caplog).reason


@pytest.mark.parametrize(
    ("machine", "flag"),
    [("x86_64", "-march=native"), ("AMD64", "-march=native"), ("arm64", "-mcpu=native")],
)
def test_each_system_names_its_processor_in_its_own_way(cache, monkeypatch, machine, flag):
    monkeypatch.setattr(build.platform, "machine", lambda: machine)
    assert build.compile_command()[-1] == flag


def test_a_windows_path_keeps_its_backslashes(monkeypatch):
    monkeypatch.setattr(build.shutil, "which", lambda _: None)
    monkeypatch.setenv("CXX", r'C:\tools\ccache.exe "C:\Program Files\mingw\g++.exe"')
    monkeypatch.setenv("ONE_JAX_CXXFLAGS", r"-IC:\my\headers")
    with monkeypatch.context() as windows:
        windows.setattr(build.sys, "platform", "win32")
        first, second, *_, last = build.compile_command()
    assert (first, second) == (r"C:\tools\ccache.exe", r"C:\Program Files\mingw\g++.exe")
    assert last == r"-IC:\my\headers"
