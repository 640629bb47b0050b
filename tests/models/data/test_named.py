"""The named sets, from a server on this machine, and against torchvision's readers."""

import functools
import gzip
import hashlib
import http.server
import io
import pickle
import shutil
import struct
import tarfile
import threading

import numpy as np
import pytest

from cb_models.data import load_data, named

from ...support import shared

RNG = np.random.default_rng(0)
GREY = RNG.integers(256, size=(7, 5, 6), dtype=np.uint8)
COLOUR = RNG.integers(256, size=(12, 32, 32, 3), dtype=np.uint8)


def md5(content):
    return hashlib.md5(content).hexdigest()


def idx(array):
    header = struct.pack(f">{array.ndim + 1}i", 0x800 + array.ndim, *array.shape)
    return gzip.compress(header + array.astype(np.uint8).tobytes())


def assert_holds(items, images, labels):
    assert items.shape == images.shape[1:]
    np.testing.assert_array_equal(np.rint(items.read() * 255).reshape(images.shape), images)
    np.testing.assert_array_equal(items.labels, labels)


@pytest.fixture
def served(tmp_path, monkeypatch):
    """A folder of small sets, which stand in for the real ones."""
    folder = tmp_path / "served"
    folder.mkdir()
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        address = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setenv("no_proxy", "127.0.0.1")

        files = [idx(array) for array in (GREY[:4], np.arange(4), GREY[4:], np.arange(4, 7))]
        for name, content in zip(named._IDX_FILES, files, strict=True):
            (folder / f"{name}.gz").write_bytes(content)
        monkeypatch.setitem(named._IDX_SETS, "mnist", ("MNIST/raw", address, [*map(md5, files)]))

        with tarfile.open(folder / "cifar.tar.gz", "w:gz") as archive:
            for name, rows in zip(named._CIFAR_BATCHES, np.arange(12).reshape(6, 2), strict=True):
                planes = np.hstack([COLOUR[rows, ..., k].reshape(2, -1) for k in range(3)])
                batch = pickle.dumps({"data": planes, "labels": rows.tolist()})
                member = tarfile.TarInfo(name)
                member.size = len(batch)
                archive.addfile(member, io.BytesIO(batch))
                monkeypatch.setitem(named._CIFAR_BATCHES, name, md5(batch))
        checksum = md5((folder / "cifar.tar.gz").read_bytes())
        monkeypatch.setattr(named, "_CIFAR_ARCHIVE", (f"{address}/cifar.tar.gz", checksum))

        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield folder
        server.shutdown()


@pytest.mark.parametrize(("name", "images", "split"), [("mnist", GREY, 4), ("cifar10", COLOUR, 10)])
def test_a_set_is_downloaded_once(served, tmp_path, capsys, name, images, split):
    load_data(name, data_dir=tmp_path / "kept")
    shutil.rmtree(served)
    data = load_data(name, data_dir=tmp_path / "kept")
    assert_holds(data.train, images[:split], range(split))
    assert_holds(data.test, images[split:], range(split, len(images)))
    assert capsys.readouterr().out == ""


def test_unpacked_files_need_no_download_unless_damaged(served, tmp_path):
    with tarfile.open(served / "cifar.tar.gz") as archive:
        archive.extractall(tmp_path, filter="data")
    (served / "cifar.tar.gz").unlink()
    assert_holds(load_data("cifar10", data_dir=tmp_path).test, COLOUR[10:], [10, 11])
    (tmp_path / "cifar-10-batches-py/test_batch").write_bytes(b"damaged")
    with pytest.raises(OSError, match=r"could not be downloaded: HTTP Error 404.*--data-dir"):
        load_data("cifar10", data_dir=tmp_path)


def test_a_wrong_download_is_not_kept(served, tmp_path):
    (served / "cifar.tar.gz").write_bytes(b"Please log in")
    with pytest.raises(OSError, match="checksum is wrong"):
        load_data("cifar10", data_dir=tmp_path / "kept")
    assert not (tmp_path / "kept").exists()


def test_the_sources_are_torchvisions():
    datasets = pytest.importorskip("torchvision.datasets")
    for name, peer in ("mnist", datasets.MNIST), ("fashion-mnist", datasets.FashionMNIST):
        folder, address, sums = named._IDX_SETS[name]
        assert folder == f"{peer.__name__}/raw"
        assert f"{address}/" in peer.mirrors
        assert [*zip([f"{file}.gz" for file in named._IDX_FILES], sums, strict=True)] == (
            peer.resources
        )
    peer = datasets.CIFAR10
    assert (peer.url, peer.tgz_md5) == named._CIFAR_ARCHIVE
    batches = [
        (f"{peer.base_folder}/{name}", md5) for name, md5 in peer.train_list + peer.test_list
    ]
    assert batches == [*named._CIFAR_BATCHES.items()]


@pytest.mark.slow
def test_mnist_is_read_as_torchvision_reads_it(tmp_path):
    datasets = pytest.importorskip("torchvision.datasets")
    source = shared("data/MNIST/raw")
    (tmp_path / "MNIST/raw").mkdir(parents=True)
    for path in source.glob("*.gz"):
        (tmp_path / "MNIST/raw" / path.stem).write_bytes(gzip.decompress(path.read_bytes()))
    expected = datasets.MNIST(tmp_path, train=False)
    for folder in source.parents[1], tmp_path:
        test = load_data("mnist", data_dir=folder).test
        assert_holds(test, expected.data.numpy(), expected.targets.numpy())
