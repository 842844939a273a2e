"""Pins the stored format of checkpoints. Existing checkpoints become unreadable if it changes."""

import numpy as np

from app.core.arrays import NetworkInputs
from tests.support.engine import create_network, create_trainer, make_classification_data, to_csr


def test_checkpoint_has_the_stored_keys_dtypes_and_shapes():
    x, y = make_classification_data(50, 6)
    inputs = NetworkInputs(x[:, :2].copy(), sparse=to_csr(x[:, 2:]))
    network = create_network([6, 3], member_count=2)
    trainer = create_trainer(network, inputs, y, validation_row_count=10, clip_norm=1)

    keys_by_format = {
        ("float32", (2, 17 * 16)): "weights best_weights first_memory second_memory gradient",
        ("uint32", (2, 4)): "listed places",
        ("int64", (2, 4)): "paid",
        ("float64", (2, 32, 6)): "terms",
        ("float64", (2, 10, 3)): "averaged",
        ("int64", (2,)): "done arrived rows_done updates pending",
        ("float64", (2,)): "loss_sum weight_sum norm_sum rate momenta first_loss",
        ("int64", (1,)): "epoch best_epoch stale plateau cuts finished diverged_at",
        ("float64", (1,)): "best_loss stale_loss plateau_loss",
    }
    expected = {key: spec for spec, keys in keys_by_format.items() for key in keys.split()}
    checkpoint = trainer.get_checkpoint()
    assert {key: (value.dtype.name, value.shape) for key, value in checkpoint.items()} == expected


def test_weights_are_stored_as_padded_later_layers_then_first_layer_panels():
    network = create_network([130, 200, 3], member_count=2)
    trainer = create_trainer(network, *make_classification_data(5, 130))

    def pad_matrix(layer, units, shape):
        matrix = np.vstack([layer.bias, layer.kernel])[:, units]
        padded = np.zeros(shape, np.float32)
        padded[: matrix.shape[0], : matrix.shape[1]] = matrix
        return padded.ravel()

    stored_weights = trainer.get_checkpoint()["weights"]
    for stored, (hidden, output) in zip(stored_weights, network.members, strict=True):
        expected = [
            pad_matrix(output, slice(0, 3), (209, 16)),
            pad_matrix(hidden, slice(0, 112), (145, 112)),
            pad_matrix(hidden, slice(112, 200), (145, 112)),
        ]
        np.testing.assert_array_equal(stored, np.concatenate(expected))
