import csv
import io
import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from one_jax.cli.main import main
from tests.collection.albums import Album
from tests.tiny import save_photo, scenery

INDEX = "index", "photos", "--index", "index", "--backbone", "tiny"


@pytest.fixture
def run(tmp_path, monkeypatch, capfdbinary):
    """Runs a command beside an album, and returns its status, output and messages."""
    Album.under(tmp_path, views=3)
    save_photo(tmp_path / "query.png", scene=1, view=9)
    monkeypatch.chdir(tmp_path)

    def command(*arguments):
        status = main(list(arguments))
        return status, *map(os.fsdecode, capfdbinary.readouterr())

    return command


def json_lines(run, *arguments):
    status, output, _ = run(*arguments, "--json")
    assert status == 0
    return [json.loads(line) for line in output.splitlines()]


def test_json_has_one_line_a_query_and_paths_that_open(run):
    run(*INDEX, "--labels", "folders")
    found = json_lines(run, "search", "index", "query.png", "photos/scene2", "--top", "2")
    assert [line["query"] for line in found[:2]] == ["query.png", "photos/scene2/0.png"]
    folders = [{str(Path(match["path"]).parent) for match in line["matches"]} for line in found]
    assert folders == [{"photos/scene1"}] + [{"photos/scene2"}] * 3
    [line] = json_lines(run, "classify", "index", "query.png")
    assert [entry["label"] for entry in line["classes"]][:1] == ["scene1"]
    [info] = json_lines(run, "info", "index", "--verify")
    assert (info["images"], info["format_version"], info["damaged"]) == (9, 3, [])


def test_text_goes_to_standard_output_and_warnings_do_not(run):
    Path("photos/broken.jpg").write_bytes(b"?")
    Path("photos/film.mov").write_bytes(b"?")
    status, output, messages = run(*INDEX, "--labels", "folders")
    assert (status, output) == (0, "9 images in index: 9 described, 1 skipped\n")
    assert "broken.jpg: it is not an image" in messages
    assert "left out 1 video; to take them in, add --videos" in messages
    assert "photos/scene1/" in run("search", "index", "query.png")[1].splitlines()[1]
    assert run("classify", "index", "query.png")[1].splitlines()[1].endswith("scene1")
    assert "9 in 3 classes" in run("info", "index")[1]


def test_a_name_that_is_not_text_comes_out_as_it_opens(run):
    odd = save_photo(Path(os.fsdecode(b"photos/caf\xe9/\xff.png")), scene=1, view=9)
    twin = save_photo(Path("photos/写真 1.PNG"), scene=1, view=9)
    run(*INDEX, "--labels", "folders")
    assert str(odd) in run("search", "index", "query.png", "--html", "page.html")[1]
    groups = json_lines(run, "duplicates", "index", "--threshold", "0")
    assert [set(group["paths"]) for group in groups] == [{str(odd), str(twin)}]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("search", "absent", "query.png"), "there is no index in absent"),
        (("search", "index", "absent.png"), "no file or folder absent.png"),
        (("search", "index", "query.png", "--box", "0,0,999,9"), "does not fit"),
        (("search", "index", "query.png", "--html", "query.png"), "end it in .html"),
        (("classify", "index", "query.png"), "has no labels"),
        ((*INDEX, "--labels", "absent.csv"), "no labels file"),
    ],
)
def test_bad_input_gets_one_line(run, arguments, cause):
    run(*INDEX)
    status, output, messages = run(*arguments)
    assert (status, output, messages.count("\n")) == (1, "", 1)
    assert cause in messages


@pytest.mark.parametrize("arguments", [("--help",), ("info", "index"), INDEX])
def test_quick_commands_do_not_import_jax(run, arguments):
    run(*INDEX, "--labels", "folders")
    command = [sys.executable, "-X", "importtime", "-m", "one_jax", *arguments]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    modules = {line.rpartition("|")[2].strip() for line in imports.splitlines()}
    assert "one_jax.cli.main" in modules
    assert "jax" not in modules


def test_text_in_any_script_prints_in_an_ascii_locale(run):
    Path("Zoë.csv").write_text("path,label\nscene0/0.png,cat\n")
    run(*INDEX, "--labels", "Zoë.csv")
    plain = os.environ | {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    command = [sys.executable, "-m", "one_jax", "info", "index"]
    assert "Zoë".encode() in subprocess.check_output(command, env=plain)


def test_csv_stays_text_and_goes_back_in_as_labels(run, monkeypatch):
    save_photo(Path("photos/=1+1.png"), scene=1, view=7)
    monkeypatch.chdir("photos")
    run("index", ".", "--index", "../index", "--backbone", "tiny", "--labels", "folders")
    output = run("search", "../index", "=1+1.png", "scene1/0.png", "--csv")[1]
    rows = list(csv.DictReader(io.StringIO(output)))
    assert "'=1+1.png" in {row["query"] for row in rows} & {row["path"] for row in rows}
    Path("../guesses.csv").write_text(run("classify", "../index", "--unlabelled", "--csv")[1])
    assert run("label", "../index", "--from", "../guesses.csv")[:2] == (0, "1 relabelled\n")
    assert run("label", "../index", "--as", "@home", "scene0")[1] == "3 relabelled\n"
    assert json_lines(run, "info", "../index")[0]["classes"] == {
        "@home": 3,
        "scene1": 4,
        "scene2": 3,
    }


def test_spares_as_paths_and_names_that_would_steer_a_terminal(run):
    odd = shutil.copy("photos/scene0/0.png", "photos/red\x1b[31m\n.png")
    Path("photos/broken\x1b[2J.jpg").write_bytes(b"?")
    printed = [
        run(*INDEX),
        run("info", "index"),
        run("search", "index", "absent\x1b[2J.jpg"),
        *(run("duplicates", "index", *flags) for flags in ([], ["--csv"], ["--spares"])),
    ]
    assert not any("\x1b" in output + messages for _, output, messages in printed)
    assert all("\\x1b" in output + messages for _, output, messages in printed)
    assert odd in run("duplicates", "index", "--spares", "-0")[1].split("\0")


@pytest.mark.parametrize("piped", [b"query.png\r\n", b"query.png\0", None])
def test_queries_from_standard_input(run, monkeypatch, piped):
    run(*INDEX)
    expected = run("search", "index", "query.png", "--paths")[1]
    data = piped or Path("query.png").read_bytes()
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
    assert run("search", "index", "-", "--paths")[1] == expected != ""


def test_the_page_is_written_although_the_reader_has_left(run):
    run(*INDEX, "--labels", "folders")
    command = [sys.executable, "-m", "one_jax", "evaluate", "index", "--html", "page.html"]
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, text=True)
    assert (done.returncode, "Traceback" in done.stderr) == (0, False)
    assert Path("page.html").exists()


def test_ctrl_c_while_jax_is_imported_is_quiet(run):
    run(*INDEX)
    command = [sys.executable, "-X", "importtime", "-m", "one_jax", "search", "index", "query.png"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        next(line for line in process.stderr if "jaxlib" in line)
        process.send_signal(signal.SIGINT)
        assert "Traceback" not in process.stderr.read()
    assert process.returncode == 130


def test_search_says_whether_it_found_the_source_and_where(run):
    scenery(1).save("photos/source.png")
    scenery(1).crop((100, 50, 300, 250)).rotate(90).save("part.png")
    scenery(2).save("absent.png")
    run(*INDEX)
    found, absent = json_lines(run, "search", "index", "part.png", "absent.png", "--found-only")
    [match] = found["matches"]
    assert (found["found"], match["path"], match["verified"]) == (True, "photos/source.png", True)
    assert match["box"] == pytest.approx([100, 50, 300, 250], abs=4)
    assert match["outline"][0] == pytest.approx(
        [300 - match["query_outline"][0][1], 50 + match["query_outline"][0][0]], abs=4
    )
    assert (absent["found"], absent["matches"]) == (False, [])
    _, rows, said = run("search", "index", "part.png", "absent.png", "--found-only", "--csv")
    assert len(rows.splitlines()) == 2
    assert "absent.png: not in this index\n" in said
    output = run("search", "index", "part.png", "absent.png", "--html", "page.html")[1]
    assert "part.png: found\n" in output
    assert "absent.png: not in this index; nearest look-alikes:\n" in output
    assert Path("page.html").read_text("utf-8").count('<polygon class="shared"') == 2
    assert "not verified" in run("search", "index", "part.png", "--no-verify")[1]


def test_info_says_which_kernels_run_and_why(tmp_path):
    (album := Album.under(tmp_path)).update()
    command = sys.executable, "-m", "one_jax", "info", album.index
    environment = os.environ | {"CXX": "no-such-compiler", "ONE_JAX_NATIVE": "1"}
    text = subprocess.check_output(command, env=environment, text=True)
    assert "JAX alone, since there is no C++ compiler" in text
    printed = subprocess.check_output([*command, "--json"], env=environment)
    assert json.loads(printed)["kernels"] == "jax"
