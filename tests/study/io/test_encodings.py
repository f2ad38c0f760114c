"""Detecting a text file's encoding, and overriding it with `data.encoding`."""

import gzip
import random
import re
import tracemalloc

import pytest

import jttm
from jttm import InputError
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
    "Greek": ["Το δέμα έφτασε σπασμένο", "Ευχαριστώ για τη βοήθεια", "Πού είναι η παραγγελία μου;"],  # noqa: RUF001
    "Arabic": ["وصل الطرد مكسورا", "شكرا على المساعدة السريعة", "أين هو طلبي الآن"],
    "Chinese": ["包裹到的时候已经坏了", "谢谢你们的快速帮助", "我的订单现在在哪里"],
    "Japanese": ["荷物が壊れて届きました", "早い対応をありがとうございます", "注文はどこにありますか"],
    "Korean": ["소포가 파손되어 도착했습니다", "빠른 도움 감사합니다", "제 주문은 어디에 있나요"],
    "Thai": ["พัสดุมาถึงในสภาพเสียหาย", "ขอบคุณสำหรับความช่วยเหลือ", "คำสั่งซื้อของฉันอยู่ที่ไหน"],
}
WESTERN = ["French", "German", "Spanish", "Portuguese", "Danish", "English"]
LEGACY = [
    *((language, "cp1252") for language in WESTERN),
    *{"Polish": "cp1250", "Russian": "cp1251", "Greek": "cp1253", "Turkish": "cp1254", "Arabic": "cp1256"}.items(),
    *{"Chinese": "gbk", "Japanese": "cp932", "Korean": "cp949", "Thai": "cp874", "French": "mac_roman"}.items(),
]


def rows_of(texts):
    return [{"text": text, "label": "ab"[index % 2]} for index, text in enumerate(texts)]


def read(tmp_path, content, encoding=None):
    """Return the rows, under the column names exactly as they were read, and the warnings."""
    options = ReadOptions(["text", "label"], encoding=encoding)
    chunks = read_chunks(str(saved(tmp_path / "table.txt", content)), options)
    return [row for chunk in chunks for row in chunk.records()], options.warnings


@pytest.mark.parametrize("form", [delimited, lambda rows: json_lines(rows, ensure_ascii=False)], ids=["csv", "json"])
@pytest.mark.parametrize(("language", "encoding"), LEGACY)
def test_a_legacy_encoding_is_detected_and_named_in_a_warning(tmp_path, form, language, encoding):
    rows = rows_of(TEXTS[language])
    found, [warning] = read(tmp_path, form(rows).encode(encoding))
    assert found == rows
    assert re.match(r"table\.txt was read as [\w-]+, which is a guess; .* data\.encoding", warning)


@pytest.mark.parametrize(
    ("language", "encoding"), [("Chinese", "gbk"), ("Greek", "cp1253"), ("Arabic", "cp1256"), ("French", "mac_roman")]
)
def test_init_names_the_labels_of_a_file_in_a_legacy_encoding(tmp_path, language, encoding):
    texts = TEXTS[language]
    labels = sorted(text[-4:].strip(" ?;") for text in texts[:2])
    rows = [{"text": f"{texts[number % 3]} {number}", "label": labels[number % 2]} for number in range(60)]
    assert f"Labels: {', '.join(labels)}." in jttm.init(saved(tmp_path / "rows.csv", delimited(rows).encode(encoding)))


@pytest.mark.parametrize("seed", range(60))
def test_utf8_with_a_stray_or_a_lost_byte_is_refused_with_its_line(tmp_path, seed):
    generator = random.Random(seed)
    texts = ["A plain line of text"] * generator.choice([0, 30, 400]) + generator.choice(list(TEXTS.values())) * 2
    generator.shuffle(texts)
    lines = delimited(rows_of(texts)).encode().splitlines(keepends=True)
    index = generator.randrange(1, len(lines))
    damage = generator.choice([bytes([generator.randrange(0x80, 0x100)]), "😀".encode()[: generator.randint(1, 3)]])
    lines[index] = lines[index][:-4] + damage + lines[index][-4:]
    with pytest.raises(InputError, match=f"line {index + 1}: the bytes are not UTF-8") as raised:
        read(tmp_path, b"".join(lines))
    assert raised.value.key == "data.encoding"


@pytest.mark.parametrize(("language", "encoding"), [("English", "ascii"), ("Russian", "cp1251")])
def test_reading_ten_times_the_rows_takes_no_more_memory(tmp_path, monkeypatch, language, encoding):
    monkeypatch.setattr("jttm.study.io.chunks.ROWS_AT_A_TIME", 50)

    def peak(count):
        content = delimited(rows_of([" ".join(TEXTS[language]) * 10] * count)).encode(encoding, "ignore")
        file = str(saved(tmp_path / "table.csv", content))
        tracemalloc.start()
        try:
            assert sum(len(chunk.numbers) for chunk in read_chunks(file, ReadOptions(["text"]))) == count
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    peak(1)  # chardet loads its models.
    assert peak(5000) < peak(500) + 300_000  # The added rows hold 3 MB or more.


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("language", ["Russian", "English"])
def test_unicode_is_detected_without_a_warning(tmp_path, language, encoding):
    rows = rows_of(TEXTS[language])
    assert read(tmp_path, delimited(rows).encode(encoding)) == (rows, [])


@pytest.mark.parametrize(("language", "encoding"), [("French", "utf-8"), ("French", "cp1252"), ("Russian", "cp1251")])
def test_an_accent_in_the_last_line_of_a_long_file_counts(tmp_path, language, encoding):
    text = TEXTS[language][0]
    rows, warnings = read(tmp_path, ("text;label\n" + "plain;a\n" * 50_000 + f"{text};b\n").encode(encoding))
    assert rows[-1] == {"text": text, "label": "b"}
    assert len(warnings) == (encoding != "utf-8")


def test_data_encoding_overrides_detection_for_every_split(tmp_path):
    texts = TEXTS["Russian"][:2]
    content = delimited(rows_of(texts)).encode("koi8-r")
    data = {
        "train": saved(tmp_path / "train.csv", content),
        "validation": saved(tmp_path / "validation.csv.gz", gzip.compress(content)),
    }
    guessed = corpus_of({"data": data})
    assert guessed.splits["train"].rows.texts != [texts]
    assert guessed.warnings[0].startswith("train.csv was read as ")

    corpus = corpus_of({"data": data}, ["data.encoding=koi8-r"])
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
def test_a_file_that_is_not_in_the_named_encoding_is_refused(tmp_path, content, encoding, message):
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
