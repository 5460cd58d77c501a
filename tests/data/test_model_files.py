import json
import pickle
import zipfile

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import batten
from batten.api.grouped import members
from batten.api.using import result_of
from batten.store.archive import FORMAT
from tests.fixtures.make_model_files import answers, models
from tests.support import FIXTURES, cli, example, quiet


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_files_of_every_release_open_whole(version):
    folder = FIXTURES / f"format_{version}"
    for name, expected in json.loads((folder / "expected.json").read_text()).items():
        with quiet():
            found = answers(
                batten.load(folder / f"{name}.batten"), example(expected.pop("example")).gather_every(25)
            )
        for key, values in expected.items():
            if found[key].dtype.kind == "f" if hasattr(found[key], "dtype") else True:
                assert_allclose(found[key], values, rtol=1e-10, atol=1e-14, err_msg=f"{name}: {key}")
            else:
                assert_array_equal(found[key], values)
        loaded = members(batten.load(folder / f"{name}.batten")).values()
        has_rows = all(len(result_of(one).model.rows) for one in loaded)
        assert has_rows == (
            name != "formula" if version < 3 else name.startswith(("own_rows", "local", "gaussian"))
        )
        assert "fitted to" in cli("show", folder / f"{name}.batten").stdout


def test_a_round_trip_changes_nothing(tmp_path):
    with quiet():
        for _, data, model in (item for item in models() if not isinstance(item[2], list)):
            model.save(tmp_path / "m")
            for copy in (batten.load(tmp_path / "m"), pickle.loads(pickle.dumps(model))):
                assert repr(copy) == repr(model) and repr(copy.summary()) == repr(model.summary())
                for ours, theirs in zip(
                    *(answers(m, example(data)).values() for m in (model, copy)), strict=True
                ):
                    assert_array_equal(ours, theirs)


def rewritten(source, target, change):
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w") as new:
        for name in old.namelist():
            new.writestr(name, change(name, old.read(name)))
    return target


GOOD = FIXTURES / "format_1" / "linear.batten"


def test_truncated_foreign_and_newer_files(tmp_path):
    path = tmp_path / "m"
    for content, message in [
        (b"", "empty"),
        (GOOD.read_bytes()[:-40], "truncated"),
        (pickle.dumps(1), "not a batten model"),
        (b"x,y\n1,2\n", "not a batten model"),
    ]:
        path.write_bytes(content)
        with pytest.raises(batten.ModelFileError, match=message):
            batten.load(path)
    with pytest.raises(batten.ModelFileError, match="newer release"):
        batten.load(rewritten(GOOD, path, lambda _, data: data.replace(b'"format": 1', b'"format": 99')))


def test_an_oversized_file_is_refused(monkeypatch):
    monkeypatch.setattr("batten.store.archive.MAX_UNPACKED", 1000)
    with pytest.raises(batten.ModelFileError, match="above the limit"):
        batten.load(GOOD)


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    def disk_full(*_, **__):
        raise OSError(28, "No space left on device")

    model = batten.load(GOOD)
    (tmp_path / "m").write_bytes(old := GOOD.read_bytes())
    monkeypatch.setattr(np.lib.format, "write_array", disk_full)
    with pytest.raises(OSError, match="No space"):
        model.save(tmp_path / "m")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [old]


def test_flipped_bytes_are_refused_or_harmless(tmp_path):
    rng, data, X = np.random.default_rng(0), GOOD.read_bytes(), example("trees")
    for at in rng.integers(len(data), size=300):
        (tmp_path / "m").write_bytes(data[:at] + bytes([data[at] ^ 1 << rng.integers(8)]) + data[at + 1 :])
        try:
            model = batten.load(tmp_path / "m")
        except batten.ModelFileError:
            continue
        assert_array_equal(model.predict(X), batten.load(GOOD).predict(X))


def test_an_edited_file_is_refused(tmp_path):
    with pytest.raises(batten.ModelFileError, match="changed"):
        batten.load(
            rewritten(GOOD, tmp_path / "m", lambda _, data: data.replace(b'"flat": true', b'"flat": null'))
        )
