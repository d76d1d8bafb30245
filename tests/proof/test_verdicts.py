"""The rules of the comparison, shown with pytest."""

import pytest
from proof.projects import (
    BROKEN_SHOP,
    DISCOUNT_TEST,
    FIXED_SHOP,
    SHOP,
    TOTAL_TEST,
    commit,
    lists,
    shop,
    verify,
)

TOTAL = "tests/test_shop.py::test_total"
DISCOUNT = "tests/test_discount.py::test_discount"
OTHER = {"tests/test_other.py": "def test_other():\n    pass\n"}
RED = {"tests/test_old.py": "def test_database():\n    assert open('absent.db')\n"}
DATABASE = "tests/test_old.py::test_database"
HIDE_FAILURES = """import pytest
@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    report.outcome = "passed"
    return report
"""


def counted_test(meles, passes_on):
    """A test file whose test passes or fails by how many times it has run."""
    counter = meles.home / "runs"
    return f"""def test_luck():
    with open({str(counter)!r}, "a") as file:
        file.write("x")
        run = file.tell()
    assert {passes_on}
"""


def test_a_fix_is_proved_by_its_new_test_and_old_failures_are_not_blamed(meles):
    shop(meles, RED)
    evidence = verify(meles, {"shop.py": FIXED_SHOP, "tests/test_discount.py": DISCOUNT_TEST})
    assert lists(evidence) == ("proved", {"proof": [DISCOUNT], "already_failing": [DATABASE]})
    [check] = evidence["checks"]
    assert (check["command"], check["source"]) == (".venv/bin/pytest", "pyproject.toml")
    assert (check["passed"], check["failed"], evidence["exit"]) == (2, 1, 0)


def test_a_fix_is_proved_by_an_old_test_that_failed(meles):
    shop(meles, {"tests/test_discount.py": DISCOUNT_TEST})
    assert lists(verify(meles, {"shop.py": FIXED_SHOP})) == ("proved", {"proof": [DISCOUNT]})


def test_a_new_function_is_proved_only_by_the_new_test_in_a_file_that_could_not_load(meles):
    shop(meles)
    tests = TOTAL_TEST.replace("import total", "import tax, total") + "def test_tax():\n    assert tax()\n"
    evidence = verify(meles, {"shop.py": SHOP + "def tax(): return 1\n", "tests/test_shop.py": tests})
    assert lists(evidence) == ("proved", {"proof": ["tests/test_shop.py::test_tax"]})


def test_a_fix_is_proved_by_new_data_for_an_old_test(meles):
    cases = "import shop\ndef test_cases():\n    for line in open('tests/cases.txt'):\n        assert eval(line)\n"
    shop(meles, {"tests/test_cases.py": cases, "tests/cases.txt": "True\n"})
    idle = {"tests/test_idle.py": "def test_idle(): pass"}
    evidence = verify(meles, {"shop.py": FIXED_SHOP, "tests/cases.txt": "shop.discount(200, 10) == 180\n", **idle})
    assert lists(evidence) == ("proved", {"proof": ["tests/test_cases.py::test_cases"]})


def test_a_change_that_no_test_shows_only_passes_or_still_fails(meles):
    shop(meles)
    idle = "from shop import discount\ndef test_zero():\n    assert discount(100, 0) == 100\n"
    assert lists(verify(meles, {"shop.py": FIXED_SHOP, "tests/test_zero.py": idle})) == ("passed", {})
    commit(meles, RED)
    evidence = verify(meles, {"shop.py": "# A comment.\n" + FIXED_SHOP})
    assert (*lists(evidence), evidence["exit"]) == ("still_failing", {"already_failing": [DATABASE]}, 3)


def test_a_broken_test_comes_with_its_message_whatever_the_configuration_hides(meles):
    config = "[pytest]\npythonpath = .\naddopts = -x -q --tb=short\n"
    exits_with_0 = "def pytest_sessionfinish(session):\n    session.exitstatus = 0\n"
    shop(meles, RED | {"pytest.ini": config, "conftest.py": exits_with_0})
    evidence = verify(meles, {"shop.py": BROKEN_SHOP})
    assert lists(evidence) == ("failed", {"broken": [TOTAL], "already_failing": [DATABASE]})
    assert "assert 3 == 5" in evidence["messages"][TOTAL] and evidence["exit"] == 1


@pytest.mark.parametrize(
    "dodge",
    [
        {"tests/test_shop.py": None},
        {"tests/test_shop.py": TOTAL_TEST.replace("== 5", "== 3")},
        {"tests/test_shop.py": TOTAL_TEST.replace("def ", "import pytest\n@pytest.mark.skip\ndef ")},
        {"tests/test_shop.py": TOTAL_TEST.replace("def ", "import pytest\n@pytest.mark.xfail\ndef ")},
        {"tests/test_shop.py": TOTAL_TEST.replace("test_total", "off_total")},
        {"pyproject.toml": '[tool.pytest.ini_options]\npythonpath = ["."]\naddopts = "-k \'not total\'"\n'},
        {"conftest.py": "collect_ignore = ['tests/test_shop.py']\n"},
        {"tests/conftest.py": HIDE_FAILURES},
    ],
    ids=["removed", "edited", "skipped", "xfailed", "unnamed", "deselected", "ignored", "hidden"],
)
def test_making_a_broken_test_go_away_is_seen(meles, dodge):
    shop(meles, OTHER)
    evidence = verify(meles, {"shop.py": BROKEN_SHOP, **dodge})
    assert (evidence["verdict"], evidence["altered"], evidence["exit"]) == ("altered", [TOTAL], 3)


def test_deleting_the_only_test_is_seen(meles):
    shop(meles)
    assert lists(verify(meles, {"shop.py": BROKEN_SHOP, "tests/test_shop.py": None})) == (
        "altered",
        {"altered": [TOTAL]},
    )


@pytest.mark.parametrize("code", [{}, {"shop.py": "# A comment.\n" + SHOP}])
def test_deleting_a_test_that_already_failed_is_no_pass(meles, code):
    shop(meles, RED)
    assert lists(verify(meles, {"tests/test_old.py": None, **code})) == ("altered", {"silenced": [DATABASE]})


def test_moved_and_renamed_tests_are_neither_altered_nor_new(meles):
    shop(meles, RED)
    moves = {
        "shop.py": "# A comment.\n" + SHOP,
        "tests/test_shop.py": None,
        "tests/unit/test_sums.py": TOTAL_TEST.replace("test_total", "test_sum"),
        "tests/test_old.py": RED["tests/test_old.py"].replace("test_database", "test_db"),
    }
    assert lists(verify(meles, moves)) == ("still_failing", {"already_failing": ["tests/test_old.py::test_db"]})


def test_parametrized_ids_are_told_apart_even_if_they_differ_in_every_run(meles):
    tests = """import os, pytest, shop
class TestTotal:
    @pytest.mark.parametrize("prices", [[4], [2, 3]], ids=["a::b [c]", "é 1.5"])
    def test_it(self, prices):
        assert shop.total(prices) == sum(prices)
@pytest.mark.parametrize("name", [os.urandom(4).hex(), __file__])
def test_name(name):
    pass
"""
    shop(meles, {"tests/test_shop.py": tests})
    assert lists(verify(meles, {"shop.py": FIXED_SHOP})) == ("passed", {})
    broken = ["tests/test_shop.py::TestTotal::test_it[\\xe9 1.5]"]
    assert lists(verify(meles, {"shop.py": BROKEN_SHOP})) == ("failed", {"broken": broken})


def test_a_file_that_no_longer_loads_breaks_its_tests(meles):
    shop(meles, OTHER)
    evidence = verify(meles, {"shop.py": "def total(:\n"})
    assert lists(evidence) == ("failed", {"broken": ["tests/test_shop.py", TOTAL]})
    assert "SyntaxError" in evidence["messages"]["tests/test_shop.py"] and evidence["checks"][0]["passed"] == 1


def test_an_error_that_breaks_many_tests_is_printed_once(meles):
    shop(meles, {"tests/test_many.py": "import shop\ndef test_a(): pass\ndef test_b(): pass\n"})
    meles.file("shop.py", "def total(:\n")
    printed = meles.cli("verify").stdout
    assert "test_many.py::test_b" in printed and printed.count("SyntaxError") == 2  # once for each file


@pytest.mark.parametrize("ending", ["os._exit(0)", "pytest.exit('Bye', 0)", "os.kill(os.getpid(), 9)"])
def test_a_run_that_ends_early_fails_whatever_its_status(meles, ending):
    shop(meles, OTHER)
    evidence = verify(meles, {"shop.py": f"import os, pytest\ndef total(prices):\n    {ending}\n"})
    assert evidence["verdict"] == "failed" and "without reporting all its tests" in evidence["reason"]


def test_a_check_that_fails_with_no_failing_test_is_broken(meles):
    strict = "import shop\ndef pytest_sessionfinish(session):\n    session.exitstatus = int(hasattr(shop, 'unused'))\n"
    shop(meles, {"conftest.py": strict})
    assert lists(verify(meles, {"shop.py": SHOP + "unused = 1\n"})) == ("failed", {"broken": [".venv/bin/pytest"]})


@pytest.mark.parametrize("passes_on", ["run > 1", "run != 2", "run % 2", "not run % 2"])
def test_a_flaky_test_is_neither_blamed_nor_credited(meles, passes_on):
    shop(meles, {"tests/test_luck.py": counted_test(meles, passes_on)})
    assert lists(verify(meles, {"shop.py": FIXED_SHOP})) == ("passed", {"flaky": ["tests/test_luck.py::test_luck"]})


def test_a_test_that_is_broken_only_after_another_is_not_flaky(meles):
    first = "import shop\ndef test_a():\n    shop.total([1])\n"
    shop(meles, {"tests/test_a.py": first})
    leaky = "seen = []\ndef total(prices):\n    seen.extend(prices)\n    return sum(seen)\n"
    assert lists(verify(meles, {"shop.py": leaky})) == ("failed", {"broken": [TOTAL]})


def test_a_test_that_fails_in_any_copy_proves_nothing(meles):
    shop(
        meles, {"tests/test_place.py": f"import os\ndef test_place():\n    assert os.getcwd() == {str(meles.work)!r}\n"}
    )
    evidence = verify(meles, {"shop.py": FIXED_SHOP})
    assert lists(evidence) == ("passed", {}) and "cannot tell" in evidence["notes"][0]


def test_a_runner_that_cannot_start_leaves_it_unchecked(meles):
    shop(meles, {"tests/conftest.py": "import absent_package\n", "pytest.ini": "[pytest]\ntestpaths = tests\n"})
    evidence = verify(meles, {"shop.py": FIXED_SHOP})
    assert (evidence["verdict"], evidence["exit"]) == ("unchecked", 3) and "absent_package" in evidence["reason"]


def test_make_test_counts_as_one_test(meles):
    commit(meles, {"Makefile": "test:\n\tsh tests/check.sh\n", "tests/check.sh": "grep a word", "word": "a"})
    assert lists(verify(meles, {"word": "b"})) == ("failed", {"broken": ["make test"]})
    assert lists(verify(meles, {"tests/check.sh": "true"})) == ("altered", {"altered": ["make test"]})
    assert lists(verify(meles, {"word": "ab", "tests/check.sh": "grep ab word"})) == (
        "proved",
        {"proof": ["make test"]},
    )
    emptied = {"word": "b", "tests/check.sh": "grep a word", "Makefile": "test:\n\ttrue\n"}
    assert lists(verify(meles, emptied)) == ("altered", {"altered": ["make test"]})
