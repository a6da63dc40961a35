import sys
from pathlib import Path

import pytest
from pypdf import PdfWriter
from pypdf.generic import ContentStream, DictionaryObject, NameObject

from gradewell import GradewellWarning, InputError
from gradewell.simulator._documents import Passage, PassageIndex, read_documents

PAGE = """<!doctype html><title>Tab</title><style>p { color: red }</style>
<script src="app.js"></script><script>track("visit")</script>
<nav><a href="/">Home</a></nav><div role="navigation">Menu</div>
<form><h1>Café &amp; bar</h1><p>See the <a href="terms.html">terms</a>.<img src="logo.png">
<p hidden>Draft<p>It seats 10<sup>2</sup> guests.
<table><tr><th>Drink<th>Price<tr><td>Tea<td>3<tr><td>Crème<td>4</table></form>"""


def write_pdf(name, *pages, **encryption):
    def entries(**values):
        return DictionaryObject({NameObject(f"/{key}"): each for key, each in values.items()})

    writer = PdfWriter()
    font = entries(Subtype=NameObject("/Type1"), BaseFont=NameObject("/Helvetica"))
    for text in pages:
        page = writer.add_blank_page(600, 800)
        page[NameObject("/Resources")] = entries(Font=entries(F1=font))
        content = ContentStream(None, writer)
        content.set_data(f"BT /F1 12 Tf 50 700 Td ({text}) Tj ET".encode())
        page.replace_contents(content)
    if encryption:
        writer.encrypt(owner_password="owner", algorithm="AES-128", **encryption)
    writer.write(name)


def test_a_pdf_passage_names_its_page_and_a_page_without_text_is_reported():
    write_pdf("Guide.PDF", "It opens at nine.", "", "Parking is free.")
    with pytest.warns(GradewellWarning, match="no text on 1 of its 3 pages, such as page 2"):
        assert read_documents("Guide.PDF")["Guide.PDF"] == [
            ("It opens at nine.", "Guide.PDF#page=1"),
            ("Parking is free.", "Guide.PDF#page=3"),
        ]


def test_a_pdf_that_opens_without_a_password_is_read():
    write_pdf("a.pdf", "It opens at nine.", user_password="")
    assert read_documents("a.pdf")["a.pdf"][0].text == "It opens at nine."


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("scan.pdf", "has no text. A scan needs text recognition"),
        ("locked.pdf", "is encrypted. Save a copy without the password"),
        ("cut.pdf", "is damaged, or is no PDF"),
        ("app.html", "has no text. If a script fills the page"),
        ("deep.html", "cannot be read whole"),
    ],
)
def test_a_file_that_cannot_be_read_gets_its_cause(name, message):
    write_pdf("scan.pdf", "")
    write_pdf("locked.pdf", "It opens at nine.", user_password="sesame")
    Path("cut.pdf").write_bytes(Path("scan.pdf").read_bytes()[:200])
    Path("app.html").write_text("<div id=root></div><script>start()</script>", "utf-8")
    Path("deep.html").write_text(f"<p>Top</p>{'<div>' * 3000}Lost{'</div>' * 3000}", "utf-8")
    with pytest.raises(InputError, match=f"{name} {message}"):
        read_documents(name)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
def test_html_keeps_its_words_and_tables_only(encoding):
    Path("menu.html").write_text(PAGE, encoding)
    ((text, source),) = read_documents("menu.html")["menu.html"]
    assert source == "menu.html"
    assert text.split("\n\n") == [
        "# Café & bar",
        "See the terms.",
        "It seats 10^2^ guests.",
        "| Drink | Price |\n| --- | --- |\n| Tea | 3 |\n| Crème | 4 |",
    ]


@pytest.mark.parametrize(("name", "module"), [("z.pdf", "pypdf"), ("z.htm", "html_to_markdown")])
def test_without_the_extra_a_file_is_named_with_the_command(monkeypatch, name, module):
    monkeypatch.setitem(sys.modules, module, None)
    Path("docs").mkdir()
    for each in (name, "faq.md", *(f"{number}.png" for number in range(9))):
        Path("docs", each).write_text("It opens at nine.", "utf-8")
    message = rf"{name} needs the extra gradewell\[documents\]. Add it with: pip install"
    with pytest.warns(GradewellWarning, match=message):
        assert list(read_documents("docs")) == ["docs/faq.md"]
    with pytest.raises(InputError, match=message):
        read_documents(["docs/faq.md", f"docs/{name}"])


@pytest.mark.parametrize(
    "texts",
    [
        ("The bike has a battery.", "The shop has a door.", "Charge the batteries."),
        ("自転車には電池があります。", "店は九時に開く。", "電池の保証は二年。"),
    ],
)
def test_the_closest_passage_shares_a_rare_word_and_is_no_copy(texts):
    filler = [f"The day {number} has a name." for number in range(9)]
    passages = [Passage(text, str(n)) for n, text in enumerate([*texts, texts[0], *filler])]
    assert PassageIndex(passages).closest(texts[0], 1, besides=passages[0]) == [passages[2]]
