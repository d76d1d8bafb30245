"""In a slow suite, the tests that a change can affect run first."""

import asyncio

from proof.projects import BROKEN_SHOP, FIXED_SHOP, shop, write

from meles.permissions.policy import Policy
from meles.proof import prove, prover
from meles.proof.git_change import read_git_change
from meles.proof.site import Setup

FAR = "import pytest\n@pytest.mark.parametrize('n', range(9))\ndef test_far(n):\n    pass\n"
CART = {"cart/__init__.py": "", "cart/sums.py": "import shop\n"}
CART_TEST = "from cart import sums\ndef test_cart():\n    assert sums.shop.total([1, 1]) == 2\n"


def judge(meles, changes):
    write(meles, changes)
    places, config = meles.configure()
    change = read_git_change(places, None)
    setup = Setup(places, Policy.of(places, config.settings.permissions, {}), config.settings.sandbox, 60)
    return asyncio.run(prove.prove(change, prove.choose_checks(change, places, ""), setup)).evidence


def test_a_break_is_reported_early_and_a_pass_needs_them_all(meles, monkeypatch):
    monkeypatch.setattr(prover, "SLOW_SECONDS", 0)
    shop(meles, {"tests/test_far.py": FAR, "tests/test_cart.py": CART_TEST, **CART})
    assert judge(meles, {"shop.py": FIXED_SHOP}).checks[0].passed == 11

    evidence = judge(meles, {"shop.py": BROKEN_SHOP})
    assert evidence.broken == ["tests/test_cart.py::test_cart", "tests/test_shop.py::test_total"]
    assert evidence.checks[0].passed == 0 and "9 tests that do not import the change were not run" in evidence.summary

    evidence = judge(meles, {"shop.py": FIXED_SHOP + "# More.\n"})
    assert (evidence.verdict, evidence.checks[0].passed, evidence.notes) == ("passed", 11, [])
