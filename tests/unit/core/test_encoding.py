import pytest
from hypothesis import given
from hypothesis import strategies as st

from tidegate.core.encoding import Encoding, decode

QUERY = "select größe from orders\r\n"


@pytest.mark.parametrize("mark", ["", "\ufeff"])
@pytest.mark.parametrize("codec", ["utf-8", "utf-16-le", "utf-16-be"])
def test_unicode_is_read_with_or_without_a_mark(codec, mark):
    assert decode((mark + QUERY).encode(codec))[0] == QUERY


@pytest.mark.parametrize(
    ("comment", "codec"),
    [
        ("“net” – €", "cp1252"),
        ("Сумма заказа", "cp1251"),
        ("żółć", "cp1250"),
        ("═══", "cp437"),
        ("注文の金額" * 30, "shift_jis"),
    ],
)
@pytest.mark.parametrize("padding", ["", " "])
def test_code_shows_through_any_one_byte_encoding(comment, codec, padding):
    query = "select amount from orders\n"
    assert decode(f"-- {comment}{padding}\n{query}".encode(codec))[0].endswith(query)


@pytest.mark.parametrize("oddity", ["\x1b[0m", "\0", "\x1a", "-- a\u200bb\n", "-- ░▒ 🎉\n"])
@pytest.mark.parametrize("padding", ["", " "])
@pytest.mark.parametrize("query", [QUERY, "select amount from orders\n"])
def test_utf_8_stays_utf_8_however_odd_it_looks(query, padding, oddity):
    text = query + padding + oddity
    assert decode(text.encode()) == (text, Encoding("utf_8"))


@given(
    st.sampled_from([b"", b"\xef\xbb\xbf", b"\xff\xfe", b"\xfe\xff", b"\0\0\xfe\xff"]), st.binary()
)
def test_any_bytes_come_back_as_they_were(mark, rest):
    text, encoding = decode(mark + rest)
    assert encoding.encode(text) == mark + rest
