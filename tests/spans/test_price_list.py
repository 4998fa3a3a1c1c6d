"""List prices as plain data, and the files that keep them."""

from datetime import UTC, datetime

import pytest
from genai_prices.data_snapshot import get_snapshot

from otelbridge.spans.prices import Prices
from tests.support import SAMPLE, run


@pytest.mark.parametrize("second", [1_700_000_000, 1_740_000_000, 1_796_835_000, 1_796_870_000])
def test_every_models_rate_is_the_packages_own_at_that_time(second):
    snapshot, compared = get_snapshot(), 0
    for provider in snapshot.providers:
        for model in provider.models:
            if rates := Prices().rates(provider.id, model.id, second * 10**9, 1):
                try:
                    _, listed = snapshot.find_provider_model(model.id, None, provider.id, None)
                except LookupError:  # found under its vendor
                    continue
                price = listed.get_prices(datetime.fromtimestamp(second, UTC)).input_mtok or 0
                assert rates.input == float(getattr(price, "base", price)) or model.id.endswith("free"), (
                    model.id
                )
                compared += 1
    assert compared > 500


def replayed(home):
    done = run(
        home, "replay", SAMPLE, "--output", "-", env={"PYTHONPROFILEIMPORTTIME": "1", "XDG_CACHE_HOME": ""}
    )
    assert done.returncode == 0 and "otelbridge.cost.usd" in done.stdout
    return done.stdout, "genai_prices" in done.stderr


def test_a_second_run_has_the_same_prices_without_the_package(tmp_path):
    spans, imported = replayed(tmp_path)
    assert imported and replayed(tmp_path) == (spans, False)
    for kept in tmp_path.glob(".cache/otelbridge/prices-*/*"):
        kept.write_bytes(kept.read_bytes()[:-3])
    assert replayed(tmp_path) == (spans, True)


def test_a_cache_that_cannot_be_written_is_done_without(tmp_path):
    (tmp_path / ".cache").touch()
    assert replayed(tmp_path)[1]
