from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from decimal import Decimal


def hinted(x: Decimal) -> list[Decimal]:
    doubled: Decimal = x * 2
    return [doubled]
