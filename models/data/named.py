"""The data sets that are known by name, and their download."""

import gzip
import hashlib
import io
import pickle
import sys
import tarfile
import urllib.request
from http.client import HTTPException
from pathlib import Path

import numpy as np

from ..support.files import user_path, write_atomically
from ..support.state import keeping_seeds
from .items import Dataset, from_array

NAMES = ("digits", "mnist", "fashion-mnist", "cifar10")
DEFAULT_FOLDER = Path("~/.cache/cb-ppl")
_DIGIT_LEVELS = 17
"""scikit-learn's digits have whole values from 0 to 16."""
_TRAINING_DIGITS = 1500
"""They come with no split, so about a sixth of the 1,797 are set aside for testing."""

# The folders, addresses and MD5 sums are those that torchvision uses, so one copy serves both.
_IDX_FILES = (
    "train-images-idx3-ubyte",
    "train-labels-idx1-ubyte",
    "t10k-images-idx3-ubyte",
    "t10k-labels-idx1-ubyte",
)
_IDX_SETS = {
    "mnist": (
        "MNIST/raw",
        "https://ossci-datasets.s3.amazonaws.com/mnist",
        (
            "f68b3c2dcbeaaa9fbdd348bbdeb94873",
            "d53e105ee54ea40749a09fcbcd1e9432",
            "9fb629c4189551a2d022fa330f9573f3",
            "ec29112dd5afa0611ce80d1b7f02629c",
        ),
    ),
    "fashion-mnist": (
        "FashionMNIST/raw",
        "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com",
        (
            "8d4fb7e6c68d591d4c3dfef9ec88bf0d",
            "25c81989df183df01b3e8a0aad5dffbe",
            "bef4ecab320f06d8554ea6380940ec79",
            "bb300cfdad3c16e7a12a480ee83cd310",
        ),
    ),
}
_CIFAR_ARCHIVE = (
    "https://www.cs.toronto.edu/~kriz/cifar-10-python.tar.gz",
    "c58f30108f718f92721af3b95e74349a",
)
_CIFAR_BATCHES = {
    "cifar-10-batches-py/data_batch_1": "c99cafc152244af753f735de768cd75f",
    "cifar-10-batches-py/data_batch_2": "d4bba439e000b95fd0a9bffe97cbabec",
    "cifar-10-batches-py/data_batch_3": "54ebc095f3ab1f0389bbae665268c751",
    "cifar-10-batches-py/data_batch_4": "634d18415352ddfa80567beed471001a",
    "cifar-10-batches-py/data_batch_5": "482c414d41f54cd18b22e5b47cb7c3cb",
    "cifar-10-batches-py/test_batch": "40351d587109b95175f43aff81a1287e",
}


def named_set(name: str, folder: str | Path | None) -> Dataset:
    """Open one of `NAMES`. All but the digits are downloaded, unless the folder has them."""
    if name == "digits":
        return _digits()
    root = user_path(folder or DEFAULT_FOLDER)
    arrays = _cifar(root) if name == "cifar10" else _idx_set(name, root)
    images, labels, test_images, test_labels = arrays
    return Dataset(from_array(images, labels), from_array(test_images, test_labels))


def _digits() -> Dataset:
    with keeping_seeds():
        from sklearn.datasets import load_digits

    digits = load_digits()
    items = from_array(digits.images.astype(np.uint8), digits.target, levels=_DIGIT_LEVELS)
    order = np.random.default_rng(0).permutation(len(items))
    train, test = np.split(order, [_TRAINING_DIGITS])
    return Dataset(items[np.sort(train)], items[np.sort(test)])


def _idx_set(name: str, root: Path) -> list[np.ndarray]:
    """Return the images and the labels for training, and then those for testing."""
    subfolder, address, sums = _IDX_SETS[name]
    folder, arrays = root / subfolder, []
    for file, md5 in zip(_IDX_FILES, sums, strict=True):
        if (folder / file).exists():
            content = (folder / file).read_bytes()
        else:
            content = gzip.decompress(_fetch(f"{address}/{file}.gz", md5, folder))
        axes = content[3]  # the last byte of the magic number; the sizes follow it
        shape = np.frombuffer(content, ">i4", count=axes, offset=4)
        values = np.frombuffer(content, np.uint8, offset=4 + 4 * axes).reshape(shape)
        arrays.append(values.astype(np.int64 if axes == 1 else np.uint8))
    return arrays


def _cifar(root: Path) -> list[np.ndarray]:
    """Return the same four arrays. The batches are pickles, so only checked bytes are loaded."""
    contents = [_read_intact(root / name, md5) for name, md5 in _CIFAR_BATCHES.items()]
    if not all(contents):
        with tarfile.open(fileobj=io.BytesIO(_fetch(*_CIFAR_ARCHIVE, root))) as archive:
            members = map(archive.extractfile, _CIFAR_BATCHES)
            contents = [member.read() for member in members if member]
    batches = [pickle.loads(content, encoding="latin1") for content in contents]
    arrays = []
    for part in batches[:-1], batches[-1:]:
        images = np.concatenate([batch["data"] for batch in part]).reshape(-1, 3, 32, 32)
        labels = np.concatenate([batch["labels"] for batch in part])
        arrays += [images.transpose(0, 2, 3, 1), labels]
    return arrays


def _fetch(url: str, md5: str, folder: Path) -> bytes:
    """Return the file from the folder. If it is missing or damaged, download it there first."""
    path = folder / url.rpartition("/")[2]
    if content := _read_intact(path, md5):
        return content
    failure = f"{path.name} is not in {folder}, and could not be downloaded"
    remedy = "Point --data-dir at a folder with torchvision's copy of the set."
    print(f"Downloading {url}", file=sys.stderr)
    try:
        with urllib.request.urlopen(url, timeout=60) as response:
            content = response.read()
    except (OSError, HTTPException) as error:
        raise OSError(f"{failure}: {error}. {remedy}") from error
    if _md5(content) != md5:
        raise OSError(f"{failure}: its checksum is wrong. {remedy}")
    folder.mkdir(parents=True, exist_ok=True)
    write_atomically(path, content)
    return content


def _read_intact(path: Path, md5: str) -> bytes:
    """Return the file's bytes, or no bytes if it is missing or damaged."""
    content = path.read_bytes() if path.exists() else b""
    return content if _md5(content) == md5 else b""


def _md5(content: bytes) -> str:
    return hashlib.md5(content, usedforsecurity=False).hexdigest()
