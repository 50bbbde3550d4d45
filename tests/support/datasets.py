"""Dataset classes as users write them."""

import io
import logging
import mmap
import os
import signal
import sqlite3
from contextlib import suppress
from pathlib import Path

import fsspec
from kedro.framework.hooks import hook_impl
from kedro.io import AbstractDataset
from kedro_datasets.partitions import PartitionedDataset
from kedro_datasets.text import TextDataset


class Plain(AbstractDataset):
    """Writes half and then fails on data that ends in "!", or dies on "#"."""

    mode = "w"

    def __init__(self, filepath, metadata=None):
        self.file = Path(filepath)

    def load(self):
        return self.file.read_text()

    def save(self, data):
        self.file.parent.mkdir(parents=True, exist_ok=True)
        with self.file.open(self.mode) as file:
            file.write(data[: len(data) // 2])
            file.flush()
            if data.endswith("!"):
                raise OSError("the save broke")
            if data.endswith("#"):
                os.kill(os.getpid(), getattr(signal, "SIGKILL", signal.SIGTERM))
            file.write(data[len(data) // 2 :])

    def _exists(self):
        return self.file.exists()

    def _describe(self):
        return {}


class Log(Plain):
    mode = "a"


class Underscored(Plain):
    """Kedro puts `_load` and `_save` in the place of `load` and `save`."""

    def _load(self):
        return self.file.read_text()

    def _save(self, data):
        self.file.parent.mkdir(parents=True, exist_ok=True)
        self.file.write_text(data)


class Merging(TextDataset):
    def save(self, data):
        super().save(self.load() + data if self.exists() else data)


class Fragile(TextDataset):
    def save(self, data):
        super().save(data[:2])
        if data.endswith("!"):
            raise OSError("the save broke")
        with self._fs.open(str(self._get_load_path()), "w") as file:
            file.write(data)


class MustExist(Plain):
    def __init__(self, filepath):
        super().__init__(filepath)
        self.size = self.file.stat().st_size


class TwoPlaces(Plain):
    def __init__(self, filepath, index_path):
        super().__init__(filepath)


class Stubborn(TextDataset):
    def __init__(self, filepath):
        super().__init__(filepath=f"data/fixed/{Path(filepath).name}")


class AtPath(Plain):
    def __init__(self, path):
        super().__init__(path)


class InFolder(Plain):
    def __init__(self, directory):
        super().__init__(Path(directory) / "value.txt")


class Service(Plain):
    """Stands for anything that is not addressed by a path."""

    def __init__(self, address, metadata=None):
        super().__init__(address)


class Wrapper(Plain):
    def __init__(self, dataset):
        super().__init__(dataset["filepath"])


class Folder(Plain):
    """Reads every file below it, hidden ones too, as polars and dask do."""

    def load(self):
        files = (file for file in sorted(self.file.rglob("*")) if file.is_file())
        return {f.relative_to(self.file).as_posix(): f.read_text() for f in files}

    def save(self, data):
        for name, value in data.items():
            Plain(self.file / name).save(value)


class Concatenated(PartitionedDataset):
    def load(self):
        return "+".join(load() for load in super().load().values())


class Interrupted(Plain):
    """Calls `meanwhile` in the middle of its next load or save."""

    meanwhile = None

    def load(self):
        self._pause()
        return super().load()

    def save(self, data):
        self._pause()
        super().save(data)

    def _pause(self):
        action, Interrupted.meanwhile = Interrupted.meanwhile, None
        if action:
            action()


class NotEmpty:
    def validate(self, data):
        if not data.strip():
            raise ValueError("it is empty")
        return data


class AddsDatasets:
    @hook_impl
    def after_catalog_created(self, catalog):
        catalog["added"] = TextDataset(filepath="data/added.txt")

    @hook_impl
    def before_pipeline_run(self, catalog):
        catalog["late"] = TextDataset(filepath="data/late.txt")
        catalog["late_service"] = Service("data/service.txt")


class TableReader(Plain):
    def __init__(self, table):
        self.table = table

    def load(self):
        return self.table


class AlwaysAppends(TextDataset):
    def __init__(self, filepath):
        super().__init__(filepath=filepath, fs_args={"open_args_save": {"mode": "a"}})


class Archiving(Plain):
    def __init__(self, filepath, outdir=None, save_args=None):
        super().__init__(filepath)


class KeepsLatest(Plain):
    def __init__(self, filepath, latest="data/latest.txt"):
        super().__init__(filepath)


class Beside(Log):
    def __init__(self, filepath):
        super().__init__(f"{filepath}.log")


class Connection(Plain):
    def load(self):
        return sqlite3.connect(self.file)


class Several(Plain):
    def __init__(self, sources):
        super().__init__(sources[0])


class Shards(Folder):
    def __init__(self, directory):
        super().__init__(directory)
        self.file.mkdir(parents=True, exist_ok=True)

    def save(self, data):
        for name, value in data.items():
            (self.file / name).write_text(value)


class ReplacesModel:
    @hook_impl
    def before_node_run(self, inputs):
        return {"model": "from a hook"} if "model" in inputs else None


class Witness:
    def _note(self, event):
        with open("../calls.log", "a") as log:
            log.write(f"{event} ")

    @hook_impl
    def before_pipeline_run(self):
        self._note("start")

    @hook_impl
    def before_dataset_loaded(self, dataset_name):
        self._note(f"load:{dataset_name}")

    @hook_impl
    def after_pipeline_run(self):
        self._note("end")


class Sidecar(Plain):
    """Counts its saves in a file beside its path."""

    def save(self, data):
        super().save(data)
        with self.file.with_name("saves.log").open("a") as log:
            log.write("+")


class Chunks(TextDataset):
    """Replaces at first, and appends from then on, as in Kedro's own manual."""

    is_first = True

    def save(self, data):
        self._fs_open_args_save["mode"] = "w" if self.is_first else "a"
        self.is_first = False
        super().save(data)


class ReadsBack:
    """Reads each output from its path, as a hook that uploads it would."""

    @hook_impl
    def after_dataset_saved(self, dataset_name):
        with open("../calls.log", "a") as log:
            log.write(Path(f"data/{dataset_name}.txt").read_text())


class Shelf(Plain):
    def __init__(self, directory, name):
        super().__init__(Path(directory, name))


class Renaming(Plain):
    def save(self, data):
        draft = self.file.with_suffix(".tmp")
        draft.write_text(data)
        draft.replace(self.file)


class Parquet(Plain):
    def load(self):
        import pandas as pd

        return pd.read_parquet(self.file)["a"][0]

    def save(self, data):
        import pandas as pd

        pd.DataFrame({"a": [data]}).to_parquet(self.file)


class ReadsNatively(Plain):
    def save(self, data):
        with suppress(FileNotFoundError), io.FileIO(self.file) as file:
            data = file.read().decode() + data
        super().save(data)


class WritesNatively(Plain):
    def save(self, data):
        with io.FileIO(self.file, "a") as file:
            file.write(data.encode())


class NativeAtPath(AtPath):
    def save(self, data):
        self.file.parent.mkdir(parents=True, exist_ok=True)
        with io.FileIO(self.file, "w") as file:
            file.write(data.encode())


class Maps(Plain):
    def save(self, data):
        with suppress(FileNotFoundError), io.FileIO(self.file) as file:
            data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)[:].decode()
        super().save(data + "+")


class Remembers(Plain):
    def __init__(self, filepath):
        super().__init__(filepath)
        self.old = self.file.read_text() if self.file.exists() else ""

    def save(self, data):
        super().save(self.old + data)


class WritesOnce(Plain):
    def save(self, data):
        self.file.parent.mkdir(parents=True, exist_ok=True)
        with suppress(FileExistsError), self.file.open("x") as file:
            file.write(data)


class Logs(Plain):
    def save(self, data):
        self.file.parent.mkdir(parents=True, exist_ok=True)
        handler = logging.FileHandler(self.file)
        handler.emit(logging.makeLogRecord({"msg": data}))
        handler.close()


class Anywhere(AbstractDataset):
    """The pattern of Kedro's manual. It can add to its file in several ways."""

    def __init__(self, filepath, credentials=None, adds=None):
        self.fs, self.path = fsspec.url_to_fs(filepath, **credentials or {})
        self.adds = adds

    def load(self):
        return self.fs.cat(self.path).decode()

    def save(self, data):
        with suppress(FileNotFoundError):
            if self.adds == "load":
                data = self.fs.cat(self.path).decode() + data
            if self.adds == "request":
                bucket, key = self.path.split("/", 1)
                self.fs.call_s3("head_object", Bucket=bucket, Key=key)
        with self.fs.open(self.path, "a" if self.adds == "mode" else "w") as file:
            file.write(data)

    def _describe(self):
        return {}
