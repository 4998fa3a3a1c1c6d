"""Each case needs a process that has imported neither genai-prices nor pydantic."""

import subprocess
import sys

import pytest

OPENING = """
import sys
from otelbridge.spans import price_list as module
from otelbridge.spans.price_list import price_list
"""
EVERY_RATE = """
from otelbridge.spans.prices import Prices
models = [(provider.id, model.id) for provider in price_list().providers for model in provider.models]
for tier in "", "fast", "priority":
    for time in 1_740_000_000, 1_796_835_000:
        print([Prices().rates(*it, time * 10**9, size, tier) for it in models for size in (1, 10**6)])
"""


def run(code):
    done = subprocess.run([sys.executable, "-c", OPENING + code], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_every_rate_is_the_same_as_with_the_whole_package():
    alone = "module.own_process(); price_list(); assert 'genai_prices' not in sys.modules"
    assert run(alone + EVERY_RATE) == run("import genai_prices" + EVERY_RATE)


def test_nothing_is_left_behind():
    run("""
module.own_process()
assert price_list().providers
assert not [name for name in sys.modules if name.startswith(("pydantic", "genai_prices", "httpx"))]
import pydantic
assert pydantic.TypeAdapter(int).validate_python("1") == 1
""")


@pytest.mark.parametrize(
    "cause",
    [
        "",
        "module.own_process(); import pydantic",
        "module.own_process(); module._DECLARATIONS = ()",  # as if a later version asked for more
    ],
)
def test_otherwise_the_whole_package_is_imported(cause):
    run(f"{cause}\nassert price_list().providers and sys.modules['genai_prices'].calc_price")
