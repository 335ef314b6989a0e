"""Two made-up shop tools: one with a short result and one with a long one."""

import json
import zlib

from langchain_core.tools import BaseTool, tool

from ..middleware.text import is_russian

_STATUSES = ("packed", "shipped", "in transit")
_CARRIERS = ("DHL", "UPS", "FedEx", "DPD")
_FINISHES = ("Oak", "Steel", "Linen", "Copper", "Glass", "Walnut", "Wool")
_GOODS = ("lamp", "kettle", "shelf", "chair", "clock", "basket", "mirror", "stool", "tray", "vase")
_RUSSIAN_FINISHES = ("дуба", "стали", "льна", "меди", "стекла", "ореха", "шерсти")
_RUSSIAN_GOODS = "Лампа Чайник Полка Стул Часы Корзина Зеркало Табурет Поднос Ваза".split()  # noqa: SIM905
_CATALOG_SIZE = 20


@tool
def order_status(order_id: str | int) -> str:
    """Look up where an order is and when it arrives, by its number."""
    seed = _seed(str(order_id))
    return json.dumps(
        {
            "order_id": str(order_id),
            "status": _STATUSES[seed % len(_STATUSES)],
            "arrives_in_days": 2 + seed % 5,
            "carrier": _CARRIERS[seed % len(_CARRIERS)],
        },
        ensure_ascii=False,
    )


@tool
def catalog(section: str = "all") -> str:
    """List what is on sale in a section of the shop's catalog, with prices and stock."""
    first = _seed(section)
    items = [
        {
            "sku": f"SKU-{1000 + n % 9000}",
            "title": _title(n, in_russian=is_russian(section)),
            "price": 10 + n * 37 % 190,
            "in_stock": 1 + n * 11 % 40,
        }
        for n in range(first, first + _CATALOG_SIZE)
    ]
    return json.dumps({"section": section, "items": items}, ensure_ascii=False)


def _title(number: int, *, in_russian: bool) -> str:
    finish, good = number % len(_FINISHES), number % len(_GOODS)
    if in_russian:
        return f"{_RUSSIAN_GOODS[good]} из {_RUSSIAN_FINISHES[finish]}"
    return f"{_FINISHES[finish]} {_GOODS[good]}"


def _seed(text: str) -> int:
    """Return a number for the text. Unlike `hash`, it is the same in every process."""
    return zlib.crc32(text.encode(errors="replace"))


DEMO_TOOLS: tuple[BaseTool, ...] = (order_status, catalog)
