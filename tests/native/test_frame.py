"""The layout of XLA's structures, and what happens under a version of them that is not known."""

import shutil
import subprocess

import jax
import numpy as np
import pytest

import gpzoo as gz
from gpzoo._native import calls, frame
from gpzoo._native.cholesky import cholesky

pytestmark = pytest.mark.every_version


@pytest.mark.skipif(not shutil.which("cc"), reason="there is no C compiler to read the header")
def test_the_offsets_and_the_version_are_those_that_a_c_compiler_reads_in_the_header():
    version = frame.stated_version()
    assert version in frame.KNOWN_VERSIONS
    facts = [
        "XLA_FFI_API_MAJOR == {} && XLA_FFI_API_MINOR == {}".format(*version.split(".")),
        "XLA_FFI_Extension_Metadata == 1",
        "XLA_FFI_Api_Version_STRUCT_SIZE == 24",
        "offsetof(XLA_FFI_Api_Version, minor_version) == offsetof(XLA_FFI_Api_Version, major_version) + 4",
        *(f"offsetof(XLA_FFI_{field.replace('.', ', ', 1)}) == {8 * word}" for field, word in frame.WORDS.items()),
    ]
    source = '#include "xla/ffi/api/c_api.h"\n' + "".join(f'_Static_assert({fact}, "{fact}");\n' for fact in facts)
    command = ["cc", "-fsyntax-only", "-I", jax.ffi.include_dir(), "-x", "c", "-"]
    done = subprocess.run(command, input=source, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.fixture
def other_header(tmp_path, monkeypatch):
    """The path of jaxlib's header, in a process that has not read it yet."""
    monkeypatch.delenv("GPZOO_PURE_JAX", raising=False)
    monkeypatch.setattr(jax.ffi, "include_dir", lambda: str(tmp_path))
    monkeypatch.setattr(calls, "_failures", [])
    calls._knows_layout.cache_clear()
    (tmp_path / "xla/ffi/api").mkdir(parents=True)
    yield tmp_path / "xla/ffi/api/c_api.h"
    calls._knows_layout.cache_clear()


@pytest.mark.skipif(jax.default_backend() != "cpu", reason="only a CPU has native routines")
@pytest.mark.parametrize("version", ["1.3", "0.2", "0.99", "unknown"])
def test_under_an_unknown_version_the_twins_run_and_xla_is_handed_no_routine(version, other_header, monkeypatch):
    if version != "unknown":
        other_header.write_text(
            "#define XLA_FFI_API_MAJOR {}\n#define XLA_FFI_API_MINOR {}\n".format(*version.split("."))
        )
    for name in ("register_ffi_target", "ffi_call"):
        monkeypatch.delattr(jax.ffi, name)
    with jax.enable_x64(True), pytest.warns(gz.FitWarning, match=f"version is {version}. Pure JAX") as caught:
        solved = [cholesky(np.diag([1.0, 3.0]), np.ones(2), np.full(2, r))[1] for r in (4.0, 8.0)]
    np.testing.assert_allclose(solved, [[2, 1], [4, 2]])
    assert (calls.backend(), len(caught)) == ("jax", 1)
