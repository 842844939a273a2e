"""Text is decoded with the detected or specified encoding, or rejected."""

import pytest

from tests.support.tables import capture_error, get_contents, read_content


@pytest.mark.parametrize(
    ("encoding", "labels"),
    [
        ("cp1252", ["Sí", "No"]),
        ("cp1252", ["Köln", "München"]),
        ("cp1252", ["£3 off", "Tromsø", "año"]),
        ("cp1251", ["Москва", "Казань"]),
        ("cp1250", ["Łódź", "Gdańsk"]),
        ("cp932", ["山田太郎", "東京都の注文がまだ届きません"]),
        ("gbk", ["北京", "上海", "退货"]),
    ],
)
@pytest.mark.slow
def test_code_page_is_decoded_and_reused_by_reference_format(encoding, labels):
    text = "fecha;valor\n" + "".join(f"31/01/2026;{label}\n" for label in labels * 200)
    is_detectable = encoding in ("cp1252", "cp932", "gbk")
    table = read_content(text.encode(encoding), encoding=None if is_detectable else encoding)
    assert table.columns["valor"].to_list() == labels * 200
    for content in (text.encode(encoding), text.encode()):
        assert get_contents(read_content(content, table.table_format)) == get_contents(table)


@pytest.mark.parametrize(("encoding", "label"), [("cp1251", "Москва"), ("cp1253", "παράδοση")])
def test_undetectable_script_is_rejected(encoding, label):
    content = f"id;city\n1;{label}\n2;Madrid\n".encode(encoding)
    assert capture_error(read_content, content).code == "wrong_encoding"


def test_late_non_ascii_byte_determines_encoding():
    content = ("n;ciudad\n" + "1;Madrid\n" * 40_000 + "2;A Coruña\n").encode("cp1252")
    assert read_content(content).columns["ciudad"].to_list()[-1] == "A Coruña"
    error = capture_error(read_content, content, encoding="utf-8")
    assert error.code == "wrong_encoding"
    assert "`encoding`" in error.detail
