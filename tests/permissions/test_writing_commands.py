"""Which commands surely change no file. Undo takes no snapshot of the workspace for those."""

import subprocess

import pytest

from meles.permissions.commands import writes_no_file

READING = [
    "ls -la src",
    "cd src && grep -rn one . | head -5",
    "cat /etc/passwd 2>/dev/null",
    "echo $SECRET $((1 + 2))",
    'echo "$(cat src/*)" >&2',
    "sed -n 1,5p src/a; find . -name a",
]
WRITING = [
    "echo x > a",
    "echo x >> $FILE",
    "cat <<EOF > a\nx\nEOF",
    "ls >& a",
    "cat <> a",
    "echo $(touch a)",
    "echo `touch a`",
    "cat <(touch a)",
    "echo $((name))",
    "sort -o a src/a",
    "sort $OPTIONS src/a",
    "echo -oa | xargs sort",
    "sed -i s/one/two/ src/a",
    "sed -n 'w a' src/a",
    "find . -delete",
    "find . -exec rm {} +",
    "ls | tee a",
    "git diff --output=a",
    "git diff",
    "echo x < src/a > /dev/stdin",
    "./ls",
    "$PROGRAM",
    "PATH=. ls",
    "PATH=.; ls",
    "for PATH in .; do ls; done",
    "ls() { touch a; }; ls",
    "cd $FOLDER && ls",
    "sh -c 'touch a'",
    "python -c 'print(1)'",
    "echo 'unclosed",
]


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "src").mkdir()
    (tmp_path / "src/a").write_text("one\n")
    return tmp_path


@pytest.mark.parametrize("command", READING)
def test_a_command_that_only_reads(folder, command):
    def state():
        return {path: path.stat().st_ctime_ns for path in [folder, *folder.rglob("*")]}

    before = state()
    assert writes_no_file(command, folder, folder)
    subprocess.run(["bash", "-c", command], cwd=folder, check=True, capture_output=True)
    assert state() == before


@pytest.mark.parametrize("command", WRITING)
def test_a_command_that_may_write(folder, command):
    assert not writes_no_file(command, folder, folder)
