import json

from threadglass.agent.demo.tools import catalog, order_status
from threadglass.agent.middleware.tokens import text_tokens


def test_an_orders_status_follows_from_its_number():
    result = order_status.invoke({"order_id": "1042"})
    assert result == order_status.invoke({"order_id": 1042})
    assert json.loads(result) == {
        "order_id": "1042",
        "status": "packed",
        "arrives_in_days": 3,
        "carrier": "DPD",
    }
    statuses = {json.loads(order_status.invoke({"order_id": n}))["status"] for n in range(20)}
    assert len(statuses) == 3


def test_the_catalog_is_long_and_differs_by_section():
    kitchen = catalog.invoke({"section": "кухня"})
    assert kitchen == catalog.invoke({"section": "кухня"})
    assert json.loads(kitchen)["items"] != json.loads(catalog.invoke({}))["items"]
    assert 500 < text_tokens(kitchen) < 750
