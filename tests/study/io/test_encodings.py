"""Detecting a text file's encoding, and overriding it with `data.encoding`."""

import gzip
import re

import pytest

from jttm import InputError
from jttm.study.io import text_file
from jttm.study.io.chunks import ReadOptions
from jttm.study.io.reading import read_chunks
from tests.support.studies import corpus_of, spec_of
from tests.support.table_forms import delimited, json_lines, saved

TEXTS = {
    "Polish": ["Przesyłka dotarła uszkodzona", "Dziękuję za szybką pomoc", "Gdzie mogę złożyć reklamację?"],
    "Russian": ["Посылка пришла повреждённой", "Спасибо за быструю помощь", "Где можно оставить жалобу?"],
    "Turkish": ["Kargo hasarlı geldi", "Hızlı yardım için teşekkürler", "Siparişim neden değişti?"],  # noqa: RUF001
    "French": ["Le colis est arrivé très abîmé", "Merci pour votre aide", "Où déposer une réclamation ?"],
    "German": ["Das Paket kam beschädigt an", "Danke für die schnelle Hilfe", "Die Größe passt nicht"],
    "Spanish": ["El paquete llegó dañado", "Gracias por la ayuda", "¿Dónde está mi pedido?"],
    "Portuguese": ["A encomenda não chegou", "Obrigado pela atenção", "Você pode enviar outra?"],
    "Danish": ["Pakken var gået i stykker", "Tak for hjælpen", "Størrelsen passer ikke"],
    "English": ["It\u2019s “broken” again", "Thanks for the help", "I paid £5 at the café"],
}
WESTERN = ["French", "German", "Spanish", "Portuguese", "Danish", "English"]
CODE_PAGES = {"Polish": 1250, "Russian": 1251, "Turkish": 1254} | dict.fromkeys(WESTERN, 1252)


def rows_of(texts):
    return [{"text": text, "label": "ab"[index % 2]} for index, text in enumerate(texts)]


def read(tmp_path, content, encoding=None):
    """Return the rows, under the column names exactly as they were read, and the warnings."""
    options = ReadOptions(["text", "label"], encoding=encoding)
    chunks = read_chunks(str(saved(tmp_path / "table.txt", content)), options)
    return [row for chunk in chunks for row in chunk.records()], options.warnings


@pytest.mark.parametrize("form", [delimited, lambda rows: json_lines(rows, ensure_ascii=False)], ids=["csv", "json"])
@pytest.mark.parametrize(("language", "code_page"), CODE_PAGES.items())
def test_a_windows_code_page_is_detected_and_named_in_a_warning(tmp_path, form, language, code_page):
    rows = rows_of(TEXTS[language])
    warning = (
        f"table.txt was read as Windows-{code_page}, which is a guess; "
        "if it is wrong, save it as UTF-8, or name its encoding in data.encoding "
        "(for init and predict, with --encoding)"
    )
    assert read(tmp_path, form(rows).encode(f"cp{code_page}")) == (rows, [warning])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("language", ["Russian", "English"])
def test_unicode_is_detected_without_a_warning(tmp_path, language, encoding):
    rows = rows_of(TEXTS[language])
    assert read(tmp_path, delimited(rows).encode(encoding)) == (rows, [])


@pytest.mark.parametrize(("encoding", "warning_count"), [("utf-8", 0), ("cp1252", 1)])
def test_an_accent_in_the_last_line_of_a_long_file_counts(tmp_path, encoding, warning_count):
    rows, warnings = read(tmp_path, ("text;label\n" + "plain;a\n" * 50_000 + "crème €5;b\n").encode(encoding))
    assert rows[-1] == {"text": "crème €5", "label": "b"}
    assert len(warnings) == warning_count


def test_data_encoding_overrides_detection_for_every_split(tmp_path):
    texts = ["Το δέμα έφτασε σπασμένο", "Ευχαριστώ για τη βοήθεια"]  # noqa: RUF001
    content = delimited(rows_of(texts)).encode("cp1253")
    data = {
        "train": saved(tmp_path / "train.csv", content),
        "validation": saved(tmp_path / "validation.csv.gz", gzip.compress(content)),
    }
    guessed = corpus_of({"data": data})
    assert guessed.splits["train"].rows.texts != [texts]
    assert guessed.warnings[0].startswith("train.csv was read as Windows-125")

    corpus = corpus_of({"data": data}, ["data.encoding=windows-1253"])
    assert [split.rows.texts for split in corpus.splits.values()] == [[texts], [texts]]
    assert corpus.warnings == []


@pytest.mark.parametrize("encoding", ["utf-8", "UTF8", "utf-16-le", "utf-16-be", "utf-32-le"])
@pytest.mark.parametrize("mark", ["", "\ufeff"])
def test_a_byte_order_mark_is_not_part_of_the_first_columns_name(tmp_path, encoding, mark):
    rows = rows_of(TEXTS["French"])
    assert read(tmp_path, (mark + delimited(rows)).encode(encoding), encoding) == (rows, [])


@pytest.mark.parametrize(
    ("content", "encoding", "message"),
    [
        ("text,label\n\ufffd,a\nplain,b\n".encode() + b"caf\xe9,a\n", "utf-8", "line 4: the bytes are not UTF-8"),
        (b'{"text": "a"}\n{"text": "\x81"}\n', "cp1252", "line 2: the bytes are not CP1252"),
        (b"text,label\na,b\n ", "utf-16", "line 1: the bytes are not UTF-16"),
        ("text,label\na,b\n".encode("utf-8-sig"), "cp1250", "byte-order mark, but data.encoding is 'cp1250'"),
    ],
)
def test_a_file_that_is_not_in_the_named_encoding_is_refused(tmp_path, monkeypatch, content, encoding, message):
    monkeypatch.setattr(text_file, "BLOCK", 16)
    with pytest.raises(InputError, match=re.escape(message)):
        read(tmp_path, content, encoding)


def test_bytes_that_do_not_decode_give_the_key_that_names_the_encoding(tmp_path):
    with pytest.raises(InputError) as raised:
        read(tmp_path, b"text,label\ncaf\xe9,a\n", "utf-8")
    assert raised.value.key == "data.encoding"


@pytest.mark.parametrize("encoding", ["klingon", "base64", "rot13", "undefined", "locale", "utf\0-8"])
def test_data_encoding_must_be_a_text_codec(encoding):
    with pytest.raises(InputError, match=r"data\.encoding should be a text encoding that Python knows"):
        spec_of({"data": {"train": "rows.csv", "encoding": encoding}})


def test_a_study_file_with_no_break_spaces_is_refused_with_that_cause(tmp_path):
    with pytest.raises(InputError, match=r"line 2: not valid YAML: .* no-break spaces"):
        spec_of(saved(tmp_path / "study.yaml", "name:\xa0mine\ndata: {train: rows.csv}\n"))
