import pytest

from fairpack.sandbox.programs import MissingProgramError, find

INSTALLER = """#!/bin/sh
for argument; do case $argument in --prefix=*) prefix=${argument#*=};; esac; done
/bin/mkdir -p "$prefix/bin" && : > "$prefix/bin/etcd"
echo "$*" >> "$0.calls"
"""


@pytest.fixture
def put_on_path(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "my cache"))

    def put(name, script=""):
        (tmp_path / name).write_text(script)
        (tmp_path / name).chmod(0o755)
        return tmp_path / name

    return put


def test_a_program_on_path_is_used_as_it_is(put_on_path):
    assert put_on_path("etcd") == find("etcd")


@pytest.mark.parametrize("installer", ["micromamba", "mamba", "conda"])
def test_a_missing_program_is_installed_once_into_the_cache(put_on_path, tmp_path, installer):
    put_on_path(installer, INSTALLER)
    assert find("etcd") == find("etcd") == tmp_path / "my cache/fairpack/etcd/bin/etcd"
    assert find("etcd").exists()
    (call,) = (tmp_path / f"{installer}.calls").read_text().splitlines()
    assert "--channel=conda-forge" in call


def test_a_broken_download_shows_why_and_is_not_trusted_later(put_on_path):
    put_on_path("mamba", f"{INSTALLER}echo connection reset; exit 1")
    for _ in range(2):
        with pytest.raises(MissingProgramError, match="connection reset"):
            find("etcd")


@pytest.mark.usefixtures("put_on_path")
def test_without_an_installer_the_error_says_what_to_install():
    with pytest.raises(MissingProgramError, match=r"micromamba, mamba or conda.*kubernetes-server"):
        find("kube-apiserver")
