import unicodedata
from types import SimpleNamespace

import pytest

from one_jax import InputError
from one_jax.collection.labels.sheets import read_sheet
from one_jax.collection.labels.sources import folder_label
from one_jax.collection.roots import Roots
from one_jax.store.state import Root

PATHS = ["a/1.jpg", "a/two words.jpg", unicodedata.normalize("NFD", "é.jpg")]
ROWS = [("path", "label"), ("a/1.jpg", "007"), ("a/two words.jpg", "NA"), ("é.jpg", "thé")]
EXPECTED = dict(zip(PATHS, ["007", "NA", "thé"], strict=True))


def sheet(rows=ROWS, delimiter=",", ending="\n"):
    return "".join(delimiter.join(row) + ending for row in rows)


def read(tmp_path, content):
    file = tmp_path / "labels.csv"
    file.write_bytes(content if isinstance(content, bytes) else content.encode())
    return labels_from(file, tmp_path / "photos", PATHS)


def labels_from(source, folder, paths):
    roots = Roots(SimpleNamespace(folder=folder, sample=lambda _: {}), [Root(1, ".", str(folder))])
    found = read_sheet(source, roots, [f"1/{path}" for path in paths]).labels
    return {roots.named(path): label for path, label in found.items()}


@pytest.mark.parametrize(
    "content",
    [
        sheet(),
        sheet().encode("utf-8-sig"),
        sheet(delimiter="\t", ending="\r\n").encode("utf-16"),
        sheet(delimiter=";", ending="\r"),
        sheet(delimiter=" , "),
        "sep=;\nMy photos;\n\n" + sheet(delimiter=";") + ";\n;\n",
        sheet([(label, "note", f'"{path}"') for path, label in ROWS]),
        sheet().replace("path,label", "Path,LABEL").replace("a/", ".\\a\\"),
        sheet().replace("a/", "photos/a/").replace("1.jpg", "1.JPG"),
        sheet() + sheet(),
        sheet().replace("NA", "\u200bNA\u00a0") + "a/1.jpg,\n",
        sheet([(*row, '"a note\nof, two, lines"') for row in ROWS]).replace(
            '"a note\nof, two, lines"', "note", 1
        ),
    ],
)
def test_a_sheet_reads_the_same_however_it_was_saved(tmp_path, content):
    assert read(tmp_path, content) == EXPECTED


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (sheet().encode("cp1252"), "CSV UTF-8"),
        (sheet(ROWS[1:]), "no header"),
        (sheet() + "a/1.jpg,other\n", "line 5.*both '007' and 'other'"),
        ("path,label\na/1.jpg,red, large\n", "line 2.*quotes"),
        ('path,label\na/1.jpg,"open\né.jpg,x\n', "line 2.*close every quote"),
        ('path,label,note\na/1.jpg,x,"12 inch\né.jpg,y,z\n', "line 2.*never closes"),
        ('path,label,note\né.jpg,y,z\na/1.jpg,x,"12 inch', "line 3.*never closes"),
        ('path,label,note\na/1.jpg,x,"12\né.jpg,y,7"\n', "line 2.*later row"),
        ("path,label\nb/1.jpg,x\n", "such as b/1.jpg on line 2"),
        (sheet() + f"a/1.jpg,{'x' * 100_000}\n", "line 5.*up to 1,000 characters"),
        ("path,label,label\n", "two columns"),
    ],
)
def test_an_ambiguous_sheet_is_refused_with_its_cause(tmp_path, content, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, content)


def test_a_folder_label_is_the_whole_relative_folder():
    assert list(map(folder_label, ["1/top.jpg", "1/a/b/c.jpg"])) == [None, "a/b"]
