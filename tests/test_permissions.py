"""Whatever is written over keeps its permissions, and nobody else can read it on the way."""

import os
import struct
import sys

import pytest

import glassformer as gf
from glassformer.atomic import staged, write_whole
from glassformer.checkpoints.saving import save_adapter
from glassformer.page.site import write_site

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="Windows has no modes")

SITE = '<meta name="generator" content="Glassformer" /><body data-parts="parts">'


@pytest.fixture(autouse=True)
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


@pytest.fixture
def old(tmp_path):
    (path := tmp_path / "old.csv").write_bytes(b"old")
    return path


def mode(path):
    return path.stat().st_mode & 0o777


def files_in(folder):
    return [path for path in folder.rglob("[!.]*") if path.is_file()]


def make_private(folder):
    for path in files_in(folder):
        path.chmod(0o600)


@pytest.mark.parametrize("wanted", [0o600, 0o640, 0o664, 0o444, 0o755])
def test_a_replaced_file_keeps_its_mode_and_is_private_until_then(old, wanted):
    old.chmod(wanted)
    with staged(old) as draft:
        draft.write_bytes(b"new")
        assert mode(draft.parent) == 0o700
    assert (old.read_bytes(), mode(old), list(old.parent.iterdir())) == (b"new", wanted, [old])


@pytest.mark.parametrize("umask", [0o022, 0o077, 0o002])
def test_new_files_follow_the_umask(tmp_path, umask):
    os.umask(umask)
    write_whole(tmp_path / "page.html", b"new")
    gf.load("poet-tuned").save(tmp_path / "model")
    assert {mode(path) for path in files_in(tmp_path)} == {0o666 & ~umask}
    assert not list(tmp_path.rglob(".*"))


def test_the_owner_and_the_group_stay_or_else_the_new_group_gains_nothing(old, monkeypatch):
    if os.geteuid():
        pytest.skip("only root can make another user's file")
    os.chown(old, 1234, 5678)
    old.chmod(0o664)
    write_whole(old, b"new")
    assert (old.stat().st_uid, old.stat().st_gid, mode(old)) == (1234, 5678, 0o664)

    def refuse(*_):
        raise PermissionError

    monkeypatch.setattr(os, "chown", refuse)
    write_whole(old, b"newer")
    assert (old.stat().st_gid, mode(old)) == (os.getegid(), 0o644)


def test_an_access_control_list_stays(old):
    # The owner and user 1234 may read. The mode then shows the list's mask where the group's bits would be.
    entries = [(1, 6, -1), (2, 4, 1234), (4, 0, -1), (16, 4, -1), (32, 0, -1)]
    acl = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)
    try:
        os.setxattr(old, "system.posix_acl_access", acl)
    except (AttributeError, OSError):
        pytest.skip("this disk keeps no such lists")
    write_whole(old, b"new")
    assert os.getxattr(old, "system.posix_acl_access") == acl


def test_an_output_that_is_a_link_stays_one(old, tmp_path):
    old.chmod(0o600)
    (link := tmp_path / "link.csv").symlink_to(old.name)
    write_whole(link, b"new")
    assert (link.is_symlink(), old.read_bytes(), mode(old)) == (True, b"new", 0o600)


def test_what_is_no_file_is_not_replaced_through_a_link(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    (link := tmp_path / "link.csv").symlink_to(pipe)
    with pytest.raises(gf.GlassformerError, match="a device or a pipe"):
        write_whole(link, b"new")
    assert pipe.is_fifo()


def test_saving_over_a_model_of_links_spares_the_model_that_they_point_to(tiny, tmp_path):
    gf.load(tiny.usual("gpt2")).save(base := tmp_path / "base")
    make_private(base)
    before = {path: path.read_bytes() for path in files_in(base)}
    (links := tmp_path / "links").mkdir()
    for path in before:
        (links / path.name).symlink_to(path)
    gf.load(tiny.usual("llama")).save(links)
    assert before == {path: path.read_bytes() for path in files_in(base)}
    assert {mode(path) for path in files_in(links)} == {0o600}


def test_a_private_model_stays_private_when_an_adapter_of_other_files_replaces_it(tiny, tmp_path):
    gf.load(tiny.usual("gpt2")).save(tmp_path)
    make_private(tmp_path)
    save_adapter(gf.load("poet-tuned").checkpoint, tmp_path)
    assert (tmp_path / "adapter_model.safetensors").is_file()
    assert {mode(path) for path in files_in(tmp_path)} == {0o600}


def test_the_cache_of_a_models_rounded_weights_is_private(tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_ASSETS_CACHE", tmp_path)
    monkeypatch.setattr("glassformer.engines.cpu.packing_cache.LEAST_BYTES", 0)
    gf.load("poet", precision="int8").predict("春")
    assert {mode(path) for path in files_in(tmp_path)} == {0o600}


def test_the_new_parts_of_a_private_site_are_private(tmp_path):
    write_site(tmp_path, SITE, {"a" * 16: "old"})
    make_private(tmp_path)
    write_site(tmp_path, SITE, {"b" * 16: "new"})
    assert {path.name: mode(path) for path in files_in(tmp_path)} == {"index.html": 0o600, "b" * 16 + ".js": 0o600}


def test_the_commands_keep_their_outputs_private(run, tmp_path):
    (texts := tmp_path / "texts.csv").write_text("text\n床前明月光\n疑是地上霜\n", encoding="utf-8")
    (out := tmp_path / "out").mkdir()
    for attempt in range(2):
        make_private(out)
        assert not run("index", texts, "--out", out / "index", "-m", "reader").status
        assert not run("embed", "--file", texts, "-o", out / "vectors.csv", "-m", "reader").status
        assert not run("explain", "床前", "-o", out / "page.html", "-m", "poet").status
        assert [mode(path) for path in files_in(out)] == [0o600 if attempt else 0o644] * 6


def test_training_over_a_private_model_leaves_nothing_readable(tmp_path):
    (file := tmp_path / "poems.txt").write_text("床前明月光，疑是地上霜。\n" * 300, encoding="utf-8")
    gf.load("poet").save(out := tmp_path / "out")
    make_private(out)
    gf.train("lm", file, out, steps=1, spec={"width": 16, "layers": 1}, overwrite=True)
    assert (out / "metrics.json").is_file()
    assert {mode(path) for path in files_in(out)} == {0o600}
