"""Feature engineering: fits and applies the encoding of typed columns as network inputs."""

import numpy as np

from app.tables.features.fitting import fit_features
from app.tables.features.transformer import FeatureMode, FeatureTransformer
from app.tables.formats import ColumnFormat
from app.tables.table import Column, Table

__all__ = ["FeatureMode", "FeatureTransformer", "fit_features", "warm_up"]


def warm_up() -> None:
    """Compile the kernels that encode numbers and text."""
    rows = np.arange(2)
    number = Column(ColumnFormat(name="number", type="number"), rows.astype(float))
    text = Column(ColumnFormat(name="text", type="text"), rows.astype(np.int32), ["a", "b"])
    table = Table({"number": number, "text": text})
    features, _ = fit_features(table, rows)
    features.transform(table)
