import pytest

from bench.core.errors import InputError
from bench.data.classfile import ClassEntry, read_class_file

COLOURED = (ClassEntry("sky", None, (1, 2, 3)), ClassEntry("goal bar", None, (40, 50, 60)))
NUMBERED = (ClassEntry("sky", 0), ClassEntry("goal bar", 7))
PLAIN = (ClassEntry("sky"), ClassEntry("goal bar"))
CLEAN = {
    "name,r,g,b\nsky,1,2,3\ngoal bar,40,50,60\n": COLOURED,
    "Class,Hex\nsky,#010203\ngoal bar,#28323C\n": COLOURED,
    "# label:color_rgb:parts:actions\nsky:1,2,3::\ngoal bar:40,50,60::\n": COLOURED,
    "1 2 3\tsky\n40 50 60\t\tgoal bar\n": COLOURED,
    "Pixel Value, Class\n0, sky\n7, goal bar": NUMBERED,
    "Idx\tRatio\tName\n0\t0.5\tsky\n7\t0.1\tgoal bar\n": NUMBERED,
    "0 sky\n7 goal bar\n": NUMBERED,
    "sky,0\ngoal bar,7\n": NUMBERED,
    "sky\ngoal bar\n": PLAIN,
    "__ignore__\nsky\ngoal bar\n": PLAIN,
}
HABITS = {
    "clean": lambda text: text,
    "semicolons": lambda text: text.replace(",", ";"),
    "BOM and CRLF": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "blank rows": lambda text: "\n" + text.replace("\n", "\n,,\n\n"),
    "header case": lambda text: text.replace("name,r,g,b", "NAME, R, G, B").replace("Pixel Value", "PIXEL_VALUE"),
    "quotes": lambda text: text.replace("goal bar", '"goal bar"'),
    "title": lambda text: ("# " if "\n" in text and CLEAN[text] == PLAIN else "") + "Classes of my data\n" + text,
}


@pytest.mark.parametrize("habit", HABITS)
@pytest.mark.parametrize("text", CLEAN)
def test_files_as_people_save_them(tmp_path, text, habit):
    (file := tmp_path / "classes.csv").write_bytes(HABITS[habit](text).encode())
    assert read_class_file(file).entries == CLEAN[text]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"name,r,g,b\nsky,1,2\n", "line 2"),
        (b"name,r,g,b\nsky,1,2,300\n", "line 2: '1,2,300' is no colour"),
        (b"id,name\n1,sky\n1,sea\n", "both 'sky' and 'sea'"),
        (b"0 sky\nsea\n", "line 2: 'sea' has no id"),
        ("café".encode("cp1252"), "not UTF-8"),
        (b"id,name\n#REF!,sky\n1,sea\n", "line 2: '#REF!'"),
        (b"id,name\n", "lists no classes"),
        (b"\n", "lists no classes"),
    ],
)
def test_unclear_files_name_the_cause(tmp_path, content, message):
    (file := tmp_path / "classes.csv").write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_class_file(file)
