from datetime import UTC, datetime

import genai_prices
import pytest

from otelbridge.events import Usage
from otelbridge.spans.prices import Prices, Rates
from otelbridge.spans.providers import provider_name

NOON = datetime(2026, 6, 1, 12, tzinfo=UTC)


def cost(model, usage, when=NOON, provider="", own=None):
    rates = Prices(own).rates(provider, model, int(when.timestamp()) * 10**9, usage.input)
    return rates and rates.cost(usage)


@pytest.mark.parametrize(
    "model", ["claude-opus-4-1", "claude-sonnet-4-5", "gpt-5.5", "gemini-2.5-pro", "deepseek-chat"]
)
@pytest.mark.parametrize("input", [9_000, 200_000, 200_001, 400_000])
@pytest.mark.parametrize("when", [NOON, datetime(2026, 12, 9, 16, 45, tzinfo=UTC)])
def test_costs_equal_the_librarys_across_tiers_dates_and_hours(model, input, when):
    theirs = genai_prices.Usage(
        input_tokens=input,
        output_tokens=700,
        cache_read_tokens=5000,
        cache_write_tokens=3000,
        cache_write_1h_tokens=1000,
    )
    expected = genai_prices.calc_price(theirs, model, genai_request_timestamp=when).total_price
    assert cost(model, Usage(input, 700, 5000, 3000, 1000), when) == pytest.approx(float(expected), abs=1e-11)


def test_an_unknown_model_has_no_price_and_an_unknown_gateway_changes_none():
    usage = Usage(1000, 100)
    assert cost("house-model-7", usage) is None
    assert cost("", usage, provider="anthropic") is None
    assert cost("openai/gpt-5", usage, provider="our-proxy") == cost("gpt-5", usage) > 0


def test_own_prices_beat_the_list():
    own = {"claude-*": Rates(1, 2, cache_read=0.5), "claude-opus-4-1": Rates(0, 1)}
    usage = Usage(3_000_000, 1_000_000, cache_read=1_000_000, cache_write=1_000_000)
    assert cost("claude-sonnet-4-5", usage, own=own) == 4.5
    assert cost("claude-opus-4-1", usage, own=own) == 1


@pytest.mark.parametrize(
    ("provider", "model"),
    [
        ("ollama", "deepseek-r1"),
        ("lmstudio", "openai/gpt-oss-120b"),
        ("", "ollama/deepseek-chat"),
        ("", "deepseek-r1:14b"),
    ],
)
def test_a_local_model_is_not_priced_as_its_hosted_namesake(provider, model):
    assert cost(model, Usage(1000, 100), provider=provider) is None
    assert cost(model, Usage(1_000_000), provider=provider, own={"*": Rates(2, 0)}) == 2


@pytest.mark.parametrize(
    ("given", "model", "provider", "dollars"),
    [
        ("anthropic", "us.anthropic.claude-sonnet-4-5-20250929-v1:0", "aws.bedrock", 0.33),
        ("amazon-bedrock", "global.anthropic.claude-sonnet-4-5-20250929-v1:0", "aws.bedrock", 0.3),
        ("", "claude-sonnet-4-5@20250929", "gcp.vertex_ai", 0.3),
    ],
)
def test_a_clouds_model_id_names_the_cloud_and_its_price(given, model, provider, dollars):
    assert provider_name(given, model) == provider
    assert cost(model, Usage(100_000), provider=provider) == pytest.approx(dollars)
