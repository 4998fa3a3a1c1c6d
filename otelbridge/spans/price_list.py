"""genai-prices' table and its look-ups, loaded as quickly as may be.

Three quarters of that package's import is pydantic and an HTTP client, which serve only to fetch and
validate a newer table. A short command of ours loads the bundled one without them.
"""

from __future__ import annotations

import sys
from datetime import UTC, datetime
from functools import cache
from importlib.util import find_spec, module_from_spec
from types import ModuleType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from genai_prices.data_snapshot import DataSnapshot

_DECLARATIONS = "ConfigDict", "Discriminator", "Field", "Tag", "TypeAdapter"  # all that it asks of pydantic

_owns_process = False


def own_process() -> None:
    """Says that no one else's code runs here, as it does around the SDK and the Python API."""
    global _owns_process
    _owns_process = True


def price_list() -> DataSnapshot:
    return (_owns_process and _bundled_alone()) or _imported()


def _imported() -> DataSnapshot:
    from genai_prices.data_snapshot import get_snapshot

    return get_snapshot()


@cache
def _bundled_alone() -> DataSnapshot | None:
    """Leaves nothing in `sys.modules`, so a later import of either package gets the real one."""
    spec = find_spec("genai_prices")
    if spec is None or "pydantic" in sys.modules:
        return None
    inert = ModuleType("pydantic")
    vars(inert).update(dict.fromkeys(_DECLARATIONS, lambda *args, **options: None))
    stand_ins = {"genai_prices": module_from_spec(spec), "pydantic": inert}  # the first without its __init__
    sys.modules.update(stand_ins)
    try:
        table = _imported()
        table.find_provider_model("gpt-4o", None, None, None)[1].get_prices(datetime.fromtimestamp(0, UTC))
    except Exception:  # a later version needs more of what was left out
        return None
    else:
        return table
    finally:
        for name in [name for name in sys.modules if name.partition(".")[0] in stand_ins]:
            del sys.modules[name]
