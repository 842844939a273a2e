"""The keys of table blobs and of the features in model files, which must never change."""

import orjson

from app.tables.features import FeatureTransformer
from app.tables.serialization import serialize_table
from tests.support.tables import read_content, store_and_load_table

STORED_TABLE_FORMAT = {
    "columns": [
        {"name": "day", "type": "date"},
        {"name": "city", "type": "category"},
        {"name": "comment", "type": "text"},
        {"name": "y", "type": "number"},
    ],
    "encoding": "utf-8",
    "separator": ";",
    "decimal": ",",
    "date_order": "dmy",
    "header": False,
    "missing": ["-999"],
    "needed": ["day", "city", "comment"],
    "excluded": ["y"],
}
STORED_FEATURES = {
    "mode": "auto",
    "conventions": STORED_TABLE_FORMAT,
    "numbers": [
        {"column": "day", "part": "hour", "center": 1, "scale": 2, "flag": True, "edges": [0, 1, 2]}
    ],
    "soft_limit": 3,
    "categories": [{"column": "city", "labels": ["a"], "rare": ["b"], "flag": True}],
    "texts": [{"column": "comment", "terms": [7], "weights": [1.5]}],
}


def test_features_round_trip_with_stored_keys():
    features = FeatureTransformer.model_validate_json(orjson.dumps(STORED_FEATURES))
    assert orjson.loads(features.model_dump_json()) == STORED_FEATURES
    assert features.model_dump() == STORED_FEATURES


def test_table_blob_round_trips_with_stored_keys():
    table = read_content("id;units\na;1\nb;-999\nc;3\n", missing=["-999"], types={"id": "id"})
    version_line, metadata_line, _ = b"".join(serialize_table(table)).split(b"\n", 2)
    metadata = orjson.loads(metadata_line)
    assert version_line == b"talweg table 1"
    assert list(metadata) == ["columns", "x", "y", "spelling", "notes"]
    assert list(metadata["spelling"]) == list(STORED_TABLE_FORMAT)
    id_column, number_column = metadata["columns"]
    assert list(id_column) == ["format", "values", "arrow_labels"]
    assert list(number_column) == ["format", "values", "labels"]
    assert list(number_column["values"]) == ["dtype", "shape", "order", "offset"]
    assert store_and_load_table(table).table_format == table.table_format


def test_dialect_evidence_round_trips_with_stored_keys():
    table = read_content("day;units\n02/11/2025;1\n11/25/2025;2\n")
    _, metadata_line, _ = b"".join(serialize_table(table)).split(b"\n", 2)
    assert orjson.loads(metadata_line)["dialect_evidence"] == [
        {
            "column_name": "day",
            "option_name": "date_order",
            "row_counts": {"mdy": 1},
            "examples": {"mdy": "11/25/2025"},
            "ambiguous_count": 1,
            "ambiguous_example": "02/11/2025",
        }
    ]
    assert store_and_load_table(table).dialect_evidence == table.dialect_evidence
