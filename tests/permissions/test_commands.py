"""Decisions about shell commands. None of these commands is run."""

import subprocess

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st


def table(text):
    """One command a line, where ⏎ is a line break."""
    return [line.strip().replace("⏎", "\n") for line in text.strip().split("\n")]


READ_ONLY = table(r"""
    cd sub && git status | head
    cd sub && git log --oneline -5 2>&1 | head -n 3 && cat ../a.txt
    cd sub; cd deep; cat ../../a.txt
    (cd sub && ls ..); ls
    ls -la sub/{b.py,deep} *.txt 2>/dev/null || echo "missing: $?"
    cat a.txt | sort -u -t / -k2 | uniq -c | cut -d / -f 1 | tr / _ | wc -l
    head -20 < a.txt; tail -n +2 sub/*.py >&2
    grep -rn "/api/" sub --include='*.py'
    grep -E 'a|b$' a.txt; grep -c "x$" a.txt; grep end$ a.txt; grep -e /x -e /y a.txt
    grep -R x sub; diff <(ls sub) <(ls vault); cat - 2>/dev/null
    rg -n --glob '*.py' 'def \w+\(' sub; rg --files; rg --files-with-matches x; rg --pretty x
    find . -name '*.py' -not -path '/x/*' \( -type f -o -type l \) | head
    sed -n '1,20p' a.txt; sed -n -e '/^def /,/^$/p' sub/b.py; sed 's/[ \t]*$//; s|a|b|g' a.txt
    git --no-pager diff HEAD~1 -- sub; git show HEAD@{1}:a.txt; git -C sub log main..HEAD
    git branch -avv; git branch --show-current; git tag -l 'v*'; git remote -v; git stash list
    git log --format='%h %s' --grep=/fix/ -n 3; git blame -L 1,2 a.txt; git grep -n /x/
    timeout 5 nice -n 3 env LC_ALL=C ls; time ls; command -v python; which python
    [ -f a.txt ] && echo yes; if test -d sub; then ls sub; else pwd; fi; [[ -d sub ]]
    cat <<'EOF'⏎$(touch x) `touch y`⏎EOF
    cat <<EOF | wc -l⏎plain $USER⏎EOF
    echo x > /dev/stderr
    cat < a.txt > /dev/null
    ls \⏎  -l # touch x⏎⏎# more⏎pwd
    echo 'a;b' "c && d" e\;f 'é $(x)' | head -1
    for n in 1 2; do echo hi; done
    diff -u a.txt sub/b.py; jq -r '.env.name' a.txt; date +%F; printf '%s\n' a; cat <<< hi
""")

NOT_READ_ONLY = table(r"""
    git status && touch x
    ls; touch x
    echo x < a.txt > /dev/stdin
    { echo x > /dev/stdout; } 1< a.txt
    ls | tee x
    ls & touch x
    ls⏎touch x
    (touch x)
    { touch x; }
    echo $(touch x)
    echo "`touch x`"
    cat <(touch x)
    x=$(touch x)
    for f in $(touch x); do ls; done
    while true; do touch x; done
    case $(touch x) in a) ls;; esac
    cat <<E⏎$(touch x)⏎E
    cat <<E && touch x⏎E
    cat <<< $(touch x)
    ls > x
    ls >> x 2>&1
    ls &> x
    ls >& x
    > x
    ls > $out
    cat <<E > x⏎E
    PATH=. ls
    LD_PRELOAD=./x.so ls
    PATH=.; ls
    export PATH=.; ls
    env GIT_PAGER=x git log
    for PATH in .; do ls; done
    printf -v PATH .
    echo ${PATH:=.}
    ls() { ls | ls; }; ls
    x='a[$(touch x)]'; ((x))
    x='a[$(touch x)]'; [[ x -eq 1 ]]
    [ -v 'a[$(touch x)]' ]
    [ a > x ]
    ./ls
    $program
    env
    env -C / ls
    echo $API_KEY
    cat $file
    cat ~root/x
    ls | xargs cat
    timeout 5 touch x
    time -o x ls
    find . -delete
    find . -exec touch {} +
    find . -fprint x
    find -L .
    sort -o x a.txt
    sort -uox a.txt
    sort a.txt --out=x
    sort --random-source -t -ox a.txt
    sort {-o,x} a.txt
    uniq a.txt x
    sed -i s/a/b/ a.txt
    sed --in s/a/b/ a.txt
    sed -n 'w x' a.txt
    sed 's/a/b/e' a.txt
    sed 's/[/]/p/w x' a.txt
    sed -e p -e '1e touch x' a.txt
    sed p a.txt -e 'w x'
    rg --pre ./x a
    rg --glob -e --pre=./x a
    tree -o x
    date -s now
    jq -n env
    wc --files0-from=a.txt
    git -c core.pager=x log
    git diff --output=x
    git log --grep -- --outp=x
    git grep -GOx a
    git shortlog -e --output=x
    git log --pretty --output=x
    git branch new
    git branch -D old
    git branch --list -D old
    git tag v1
    git stash
    git reflog expire --all
    git remote add a b
    git config user.name x
    git push
    echo 'unclosed
    if ls; then
""")

# tree-sitter-bash reads each of these differently from bash.
MISREAD = table(r"""
    ls ⏎\touch x
    ls⏎\⏎touch x
    echo \ #;touch x
    echo a\⏎#;touch x
    echo ${a:-`touch x`}
    echo `echo \`touch x\``
    cat <<E⏎`touch x`⏎E
    cat <<-E⏎	$(touch x)⏎	E
    cat <<E⏎ E⏎echo '⏎E⏎touch x⏎'
    cat <<EF⏎E\⏎F⏎touch x⏎EF
    tou\⏎ch x
    "t"\ouch x
    echo "$\⏎(touch x)"
    time { touch x; }
    [[$ a & touch x ]]
    env >/dev/null touch x
""")

OUTSIDE = table(r"""
    cat ../outside/data.txt
    cat linked/out/data.txt
    cat linked/*/data.txt
    cat {a.txt,../outside/data.txt}
    cat ~/notes
    cat "$HOME/notes"
    cat < ../outside/data.txt
    ls ..
    echo ../*
    cd .. && ls
    cd; ls
    cd linked/out && cat data.txt
    cd missing; cat ../outside/data.txt
    false && cd sub; cat ../outside/data.txt
    cd sub | true; cat ../outside/data.txt
    cd sub & cat ../outside/data.txt
    (cd sub); cat ../outside/data.txt
    env cd sub; cat ../outside/data.txt
    cd sub < missing; cat ../outside/data.txt
    cd sub/deep; for n in 1 2 3; do cd ..; done; ls
    grep -R x linked
    grep --exclude-from ../home/notes x a.txt
    grep -e x ../home/notes
    find .. -name x
    git -C ../outside log
    diff linked sub
""")

NAMES_THE_SECRET = table(r"""
    cat .env
    cat .e"n"v
    cat .e*
    cat .{env,x}
    cat linked/env
    cat linked/*
    cd sub && head ../.env
    wc < .env
    echo x >> .env
    cp .env x
    source .env
    python x.py --config=.env
    grep -f.env a.txt
    sudo cat .env
    sh -c 'cd sub; cat ../.env'
    echo $(cat .env)
    for f in .env; do cat $f; done
    f=.env; cat $f
    cat ~/.ssh/id
    cat ${HOME}/.ssh/id
    git show HEAD:.env
    cd sub && git show HEAD:.env
    grep -r x .
    grep -rn x
    grep --recur x sub/..
    grep -R x linked
    rg x
    rg x -g sub
    rg -j 1 x
    rg --glob -ex sub
    grep -d recurse x
    grep -r x ~
    diff -r . sub
    git diff --no-index . sub
""")

RUNS_TOUCH = table(r"""
    touch
    ls && touch x
    echo "$(touch x)"
    /usr/bin/touch x
    't'ou"ch" x
    \touch x
    A=1 touch x
    env -i A=1 touch x
    timeout --signal 9 5 touch x
    sudo -u root nice touch x
    ls | xargs -n1 touch
    find . -exec touch {} \;
    bash -lc 'ls; touch x'
    sudo sh -c "eval 'touch x'"
    env -S 'touch x'
    trap 'touch x' EXIT
    f() { touch x; }
    a=(1 $(touch x))
    [[ -n $(touch x) && -d y ]]
""")


@pytest.mark.parametrize("command", READ_ONLY)
def test_looking_around_never_asks(project, command):
    for mode in ("read-only", "suggest"):
        decision = project.shell(command, mode, deny=["Bash(touch *)"])
        assert decision.verdict == "allow", decision.reason


@pytest.mark.parametrize("command", NOT_READ_ONLY + MISREAD + OUTSIDE)
def test_the_rest_asks_and_the_rules_offered_lift_it(project, command):
    assert project.shell(command, "read-only", allow=["Bash"]).verdict == "deny"
    decision = project.shell(command)
    assert decision.verdict == "ask"
    assert project.shell(command, allow=decision.rules).verdict == ("allow" if decision.rules else "ask")


@pytest.mark.parametrize("command", NAMES_THE_SECRET)
@pytest.mark.parametrize("mode", ["suggest", "yolo"])
def test_a_denied_file_is_out_of_reach(project, command, mode):
    assert project.shell(command, mode, allow=["Bash"], deny=["Read(./.env)", "Read(~/.ssh/**)"]).verdict == "deny"


@pytest.mark.parametrize(
    "command",
    ["ls -a", "ls vault/*", "grep .env a.txt", "grep -r x sub", "ls | rg x", "find . -name .env", "echo .env > x"],
)
def test_a_deny_rule_leaves_other_files_alone(project, command):
    assert project.shell(command, "acceptEdits", deny=["Read(.env)", "Read(*.pem)"]).verdict == "allow"


def test_the_sandbox_hides_denied_files_from_recursive_readers(project):
    for command, verdict in [("grep -r x .", "allow"), ("cat $f", "allow"), ("cat .env", "deny")]:
        assert project.shell(command, "auto", sandboxed=True, deny=["Read(.env)"]).verdict == verdict


def test_rules_that_the_sandbox_cannot_apply_are_still_checked(project):
    (project.root / "outside/.env").write_text("text")
    assert project.shell("grep -r x ../outside", "auto", sandboxed=True, deny=["Read(.env)"]).verdict == "deny"
    assert project.shell("cat $f", "auto", sandboxed=True, ask=["Read(.env)"]).verdict == "ask"


def test_git_prints_no_tracked_secret(project):
    git = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    for args in (["init"], ["add", "a.txt", "sub", "vault"], ["commit", "-m", "Start"]):
        subprocess.run(git + args, cwd=project.work, check=True, capture_output=True)
    prints = ["git diff", "git show", "cd sub && git log -p", "git grep x", "git status -v", "git diff --stat -p"]
    quiet = ["git status", "git log --oneline -3", "git diff --stat", "git diff -- sub", "git show HEAD:a.txt"]
    for command in prints + quiet:
        assert project.shell(command, deny=["Read(*.pem)"]).verdict == ("deny" if command in prints else "allow")
        assert project.shell(command, deny=["Read(.env)"]).verdict == "allow"


def test_git_asks_in_a_bare_repository(project):
    (project.work / "sub/HEAD").write_text("ref: refs/heads/main\n")
    assert project.shell("cd sub/deep && git status").verdict == "ask"


def test_a_glob_can_become_an_option(project):
    (project.work / "sub/-ox").touch()
    assert project.shell("cd sub && sort *").verdict == "ask"


@pytest.mark.parametrize("command", RUNS_TOUCH)
def test_a_denied_command_is_found(project, command):
    decision = project.shell(command, "yolo", deny=["Bash(touch *)"])
    assert decision.verdict == "deny" and "Bash(touch *)" in decision.reason
    assert project.shell(command, "yolo", ask=["Bash(touch:*)"]).verdict == "ask"


@pytest.mark.parametrize(
    "command", [*MISREAD, "{touch,x}", "$x y", r"$'\x74ouch' x", "ls | sh", 'eval "$x"', "bash <<E\nls\nE"]
)
def test_what_cannot_be_read_does_not_slip_past_a_deny_rule(project, command):
    assert project.shell(command, "yolo", deny=["Bash(touch *)"]).verdict != "allow"
    assert project.shell(command, "yolo", deny=["WebFetch"]).verdict == "allow"


@pytest.mark.parametrize(
    "command, rules, verdict",
    [
        ("git log; git push origin", {"allow": ["Bash(git push *)"]}, "allow"),
        ("git push", {"allow": ["Bash(git push:*)"]}, "allow"),
        ("git pushy", {"allow": ["Bash(git push *)"]}, "ask"),
        ("npm test x", {"allow": ["Bash(npm test)"]}, "ask"),
        ("CI=1 timeout 9 npm test 2>&1 | tail", {"allow": ["Bash(npm test)"]}, "allow"),
        ("NODE_OPTIONS=x npm test", {"allow": ["Bash(npm test)"]}, "ask"),
        ("sudo npm test", {"allow": ["Bash(npm test)"]}, "ask"),
        ("ls | xargs rm a", {"allow": ["Bash(rm a)"]}, "ask"),
        ("ls | xargs grep x", {"allow": ["Bash(grep *)"]}, "allow"),
        ("rm -r a.pyc", {"allow": [r"Bash(rm \*.pyc)"]}, "ask"),
        ("git status && touch x", {"allow": ["Bash(git *)"]}, "ask"),
        ("git log > x", {"allow": ["Bash(git *)"]}, "ask"),
        ("git log > x", {"allow": ["Edit"]}, "allow"),
        ("git log > .git/config", {"allow": ["Edit"]}, "ask"),
        ("make && make install > x", {"allow": ["Bash(make && make install > x)"]}, "allow"),
        ("git commit -m \"$(cat <<'E'\nIt's `done`\nE\n)\"", {"allow": ["Bash(git commit *)"]}, "allow"),
        ("ls", {"allow": ["Bash"], "ask": ["Bash(ls *)"]}, "ask"),
        ("ls", {"deny": ["Bash"]}, "deny"),
        ("git -C sub push", {"allow": ["Bash"], "deny": ["Bash(git push *)"]}, "deny"),
        ("git $x", {"allow": ["Bash"], "deny": ["Bash(git push *)"]}, "ask"),
        ("git commit -m $x", {"allow": ["Bash"], "deny": ["Bash(git push *)"]}, "allow"),
        ("cat $x", {"allow": ["Bash"], "deny": ["Read(.env)"]}, "ask"),
        ("echo > a.txt", {"allow": ["Bash"], "deny": ["Edit(*.txt)"]}, "deny"),
        ("sed -i s/a/b/ a.txt", {"allow": ["Bash"], "deny": ["Edit(*.txt)"]}, "deny"),
        ("rm a.txt", {"allow": ["Bash"], "deny": ["Edit(*.txt)"]}, "deny"),
    ],
)
def test_command_rules(project, command, rules, verdict):
    assert project.shell(command, **rules).verdict == verdict


@pytest.mark.parametrize(
    "command, rules",
    [
        ("cd sub && timeout 60 npm test -- a | tail", ["Bash(npm test *)"]),
        ("git add . && git commit -m 'a b'", ["Bash(git add *)", "Bash(git commit *)"]),
        ("npm run build > log", ["Edit", "Bash(npm run build *)"]),
        ("uv run pytest -q", ["Bash(uv run pytest *)"]),
        ("python -m pytest -q", ["Bash(python -m pytest *)"]),
        ("DEBUG=1 pytest", ["Bash(DEBUG=1 pytest *)"]),
        ("uv run python x.py", ["Bash(uv run python x.py)"]),
        ("python3 -c 'print(1)'", ["Bash(python3 -c 'print(1)')"]),
        ("sudo make install", ["Bash(sudo make install)"]),
        ("rm *.pyc", [r"Bash(rm \*.pyc)"]),
        ("find . -delete", ["Bash(find . -delete)"]),
        ("git -c a=b commit", ["Bash(git -c a=b commit)"]),
        ("cat a.txt | sh", []),
        ("python - <<E\nprint(1)\nE", []),
        ("make > $log", []),
    ],
)
def test_rules_offered(project, command, rules):
    decision = project.shell(command)
    assert (decision.verdict, list(decision.rules)) == ("ask", rules)


def test_the_reason_names_the_part(project):
    assert project.shell("ls && touch x | wc").reason == "`touch x` is not known to be read-only"
    assert project.shell("make all", ask=["Bash(make *)"]).rules == ()


EVERYDAY = table(r"""
    cd sub && python - <<'EOF'⏎print(f"{1}>", `x`)⏎EOF⏎pytest -q 2>&1 | tail -5
    cat > new.py << 'EOF'⏎x = "$(y)"⏎EOF
    cat <<EOF > out && make⏎home: ${HOME}, $(date) \$x⏎EOF
    for i in {1..3}; do echo "$i: $((i * 2))"; done; for ((i = 0; i < 3; i++)); do make; done
    names=(a b); echo "${names[@]}" "${x:-a b}"; [[ -n "$x" && $y == a* ]] || exit 1
    while read -r line; do echo "$line"; done < <(git ls-files)
    case "$1" in⏎  a|b) make ;;⏎  *) exit 1 ;;⏎esac
    set -euo pipefail; export A="$(pwd)/x"; source .venv/bin/activate; ./run.sh &
    awk '{print $1}' a.txt | sort; python3 -c "⏎import os⏎print('a')⏎"
    if [ "$(uname)" = Linux ] && [ ! -d x ]; then mkdir -p x/{a,b}; fi
    f() { local a=$1; echo "$a"; }; f 1;# done
""")


@pytest.mark.parametrize("command", EVERYDAY)
def test_deny_rules_leave_everyday_scripts_alone(project, command):
    decision = project.shell(command, "yolo", deny=["Bash(touch *)", "Read(.env)"])
    assert decision.verdict == "allow", decision.reason


HUGE = {
    "long": "echo " + "a" * 1_000_000,
    "list": "ls && " * 5000 + "ls",
    "nested": "echo " + "$(echo " * 3000 + ")" * 3000,
    "subshells": "( " * 10_000 + "ls" + " )" * 10_000,
    "braces": "echo " + "{a,b}" * 100,
    "evals": "eval sudo " * 200 + "ls",
    "wrappers": "nice " * 15_000 + "make",
    "heredocs": "cat " + "<<AAAAAAAAAAAAAAAA " * 2000,
    "nul": "ls\0",
    "surrogate": "ls \ud82a",
}


@pytest.mark.parametrize("name", HUGE)
def test_huge_and_broken_commands_get_an_answer(project, name):
    assert project.shell(HUGE[name], deny=["Bash(touch *)", "Read(.env)"]).verdict == "ask"


WORDS = "ls cat rm git make cd sub .. a.txt -n A=1 xargs sh -c eval <<E E * ~ $x ${ $( ) ( { } [ ] , : é"
FRAGMENTS = WORDS.split()
FRAGMENTS += [*"'\"`\\;|&<>#\n", " && ", *[" "] * 20]


@settings(max_examples=500, deadline=None, database=None, suppress_health_check=list(HealthCheck))
@given(st.lists(st.sampled_from(FRAGMENTS), max_size=10).map("".join), st.sampled_from(["suggest", "strict"]))
def test_any_text_is_decided_and_saved_rules_lift_the_ask(project, command, mode):
    decision = project.shell(command, mode, deny=["Read(.env)", "Bash(git push *)"])
    if decision.rules:
        again = project.shell(command, mode, allow=decision.rules, deny=["Read(.env)", "Bash(git push *)"])
        assert again.verdict == "allow"
