"""The plugin's start. `test_real_kubelet.py` covers its work."""

import pytest

from fairpack.model.errors import FairpackError
from fairpack.sandbox.device_plugin import DevicePlugin


@pytest.mark.parametrize(
    ("node", "folder", "expected"),
    [("", ".", "name is empty"), ("typo", ".", '"typo" not found'), ("n", "gone", "not a folder")],
)
def test_a_wrong_node_or_folder_is_refused_at_once(api, tmp_path, node, folder, expected):
    file = tmp_path / "gpus.yaml"
    file.write_text("model: T4")
    with pytest.raises(FairpackError, match=expected):
        DevicePlugin(api, node, file, tmp_path / folder)
    assert api.list("nodes") == []
